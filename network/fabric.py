"""Bringing Fabric up as processes: each orderer, peer and chaincode server that is not running."""

import os
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from ledger.consortium import Consortium, Endpoint
from network import channel, ports
from network.binaries import Binaries
from network.configuration import configure_orderer, configure_peer, server_folder
from network.processes import Processes, Program
from wire.errors import Unavailable

CHAINCODE_SERVER = (sys.executable, "-P", "-m", "network.chaincode_server")

_STEP_TIMEOUT_S = 120  # a peer with a long ledger may have blocks to catch up on
_RETRY_S = 0.05


def process_name(endpoint: Endpoint) -> str:
    return f"{endpoint.service}-{endpoint.organisation}"


def start_fabric(
    consortium: Consortium,
    binaries: Binaries,
    processes: Processes,
    chaincode: Sequence[str] = CHAINCODE_SERVER,
) -> None:
    """Returns once every organisation's chaincode answers through every peer."""
    servers = [each for service in ("orderer", "peer", "chaincode") for each in consortium.serving(service)]
    with processes.all_or_nothing():
        for server in servers:
            if not processes.find(process_name(server)):
                _require_ports(consortium, server)
                processes.start(_program(consortium, server, binaries, chaincode))
        for step in channel.steps(consortium):
            _persist(step, processes, [process_name(server) for server in servers])


def _require_ports(consortium: Consortium, server: Endpoint) -> None:
    for endpoint in consortium.endpoints:
        its_own = endpoint.organisation == server.organisation and endpoint.service.startswith(server.service)
        if its_own and not ports.is_free(endpoint.port):
            raise Unavailable(
                f"port {endpoint.port} belongs to this network's {process_name(endpoint)}, but another "
                "program is using it; stop that program and run `fabric-up` again"
            )


def _program(consortium: Consortium, server: Endpoint, binaries: Binaries, chaincode: Sequence[str]) -> Program:
    name, folder = process_name(server), server_folder(consortium, server)
    if server.service == "chaincode":
        return Program(name, [*chaincode, consortium.folder, server.organisation])
    _discard_unused(folder / "data")
    # Not the user's environment, where CORE_* and ORDERER_* would override the settings.
    environment = {
        "PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath,
        "FABRIC_CFG_PATH": str(folder),
        "FABRIC_LOGGING_SPEC": "warning:orderer.common.broadcast,grpc=error",  # those two warn of every call
        "FABRIC_LOGGING_FORMAT": "%{time:2006-01-02 15:04:05.000} %{level} [%{module}] %{message}",
    }
    if server.service == "peer":
        configure_peer(consortium, server)
        return Program(name, [binaries.peer, "node", "start"], folder, environment)
    configure_orderer(consortium, server)
    return Program(name, [binaries.orderer, "start"], folder, environment)


def _discard_unused(data: Path) -> None:
    """A server stopped during its first start leaves databases that it cannot open, and no block to lose."""
    if data.exists() and not any(data.rglob("blockfile_*")) and not any(data.rglob("*.wal")):
        shutil.rmtree(data)


def _persist(step: channel.Step, processes: Processes, names: Sequence[str]) -> None:
    deadline = time.monotonic() + _STEP_TIMEOUT_S
    while True:
        try:
            return step()
        except Unavailable as problem:
            processes.check(names)
            if time.monotonic() > deadline:
                logs = processes.log(names[0]).parent
                raise Unavailable(f"Fabric did not become ready; its logs are in {logs}. {problem}") from problem
        time.sleep(_RETRY_S)
