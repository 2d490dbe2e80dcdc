"""Starts a folder's part of Fabric: each orderer, peer and chaincode server that is not running as it should."""

import hashlib
import shutil
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from cryptography import x509

from fl_core.base.endpoints import Endpoint
from fl_core.base.errors import Unavailable
from fl_core.base.release import code_digest
from fl_core.base.retry import TimedOut, retry
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.protocol.identity import Authority, Identity, hosts_of
from network.fabric import deploy, ports
from network.fabric.config_files import configure, data_name, server_folder
from network.fabric.package import chaincode_package, package_id
from network.runtime.processes import Processes
from network.runtime.runtimes import Runtime
from network.runtime.supervisor import Program, Supervisor

CHAINCODE_SERVER = (sys.executable, "-P", "-m", "network.fabric.chaincode_server")

_STEP_TIMEOUT_S = 120  # a peer with a long ledger may have blocks to catch up on


def process_name(endpoint: Endpoint) -> str:
    return f"{endpoint.name}-{endpoint.organisation}"


def start_fabric(
    consortium: Consortium, runtime: Runtime, processes: Processes, chaincode: Sequence[str] = CHAINCODE_SERVER
) -> dict[str, str]:
    """Starts the folder's servers, installs the chaincode, and returns each own organisation's package id.

    With no other organisation to wait for, the channel is then ready. Otherwise its shared steps are still to take.
    """
    own = [each for each in consortium.endpoints if consortium.holds(each.organisation)]
    fabric = [each for each in own if each.service != "chaincode" and not consortium.existing]
    servers = [each for each in fabric if each.service in ("orderer", "peer")]
    contracts = [each for each in own if each.service == "chaincode"]
    runtime.prepare(consortium, [consortium.listening(each) for each in fabric])
    for server in servers:
        _certify_hosts(consortium, server)
        folder, version = server_folder(consortium, server), configure(consortium, server, runtime.listen)
        needed = [consortium.listening(each) for each in fabric if each.belongs_to(server)]
        program = runtime.program(process_name(server), server.service, folder, version)
        _keep_running(runtime.servers, program, partial(_make_way, runtime, needed, folder / data_name(consortium)))

    packages = {}
    for server in contracts:
        listening, called = runtime.chaincode(consortium, server)
        package = packages[server.organisation] = chaincode_package(consortium, called)
        words = [package_id(package), listening.address, str(consortium.folder), server.organisation]
        version = hashlib.sha256(
            repr([*words, code_digest()]).encode() + _tls_certificate(consortium, server)
        ).hexdigest()
        program = Program(process_name(server), [*chaincode, *words], version=version)
        _keep_running(processes, program, partial(ports.require_free, listening))

    def check(_: Unavailable) -> None:
        runtime.servers.check(map(process_name, servers))
        processes.check(map(process_name, contracts))

    package_ids = {name: package_id(package) for name, package in packages.items()}
    shared = deploy.shared_steps(consortium, package_ids) if not consortium.others else []
    for step in deploy.own_steps(consortium, packages) + shared:
        try:
            retry(step, _STEP_TIMEOUT_S if servers else 0, failed=check)
        except TimedOut as problem:
            logs = consortium.folder / "logs"
            raise Unavailable(f"Fabric did not become ready; the logs are in {logs}. {problem}") from problem
    return package_ids


def _keep_running(supervisor: Supervisor, program: Program, before_start: Callable[[], None]) -> None:
    running = supervisor.version(program.name)
    if running != program.version:
        supervisor.stop([program.name])
        before_start()
        supervisor.start(program, replacing=running is not None)


def _make_way(runtime: Runtime, endpoints: Sequence[Endpoint], data: Path) -> None:
    runtime.require_ports(endpoints)
    # A server stopped during its first start leaves databases that it cannot open, and no block to lose.
    if data.exists() and not any(data.rglob("blockfile_*")) and not any(data.rglob("*.wal")):
        shutil.rmtree(data)


def _certify_hosts(consortium: Consortium, server: Endpoint) -> None:
    """Adds the server's hosts to its TLS certificate. Earlier names stay, for auditors who were given them."""
    named = hosts_of(x509.load_pem_x509_certificate(_tls_certificate(consortium, server)))
    hosts = list(dict.fromkeys([*named, server.host, consortium.nearby(server).host]))
    if hosts != named:
        authority = Authority.load(consortium.home(server.organisation) / "tls-ca")
        authority.reissue(consortium.tls_folder(server), hosts=hosts)


def _tls_certificate(consortium: Consortium, server: Endpoint) -> bytes:
    return Identity.load(consortium.tls_folder(server), server.organisation).certificate
