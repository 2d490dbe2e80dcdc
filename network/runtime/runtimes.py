"""Chooses whether peers and orderers run as processes or in Docker. Our own servers are always processes."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from fl_core.base.endpoints import Endpoint
from fl_core.base.errors import BadInput
from fl_core.base.files import write_private
from fl_core.ledger.consortium.folder import Consortium
from network.fabric import binaries, ports
from network.fabric.config_files import LOGGING
from network.runtime.processes import Processes
from network.runtime.supervisor import Program, Supervisor

_CHOICE = "run/runtime.json"
ARGUMENTS = {"peer": ("node", "start"), "orderer": ("start",)}


class Runtime(Protocol):
    """A way to run peers and orderers."""

    servers: Supervisor
    listen: str | None  # where its servers must listen, if not where the consortium says

    def prepare(self, consortium: Consortium, endpoints: Sequence[Endpoint]) -> None:
        """Makes ready for the servers that have these endpoints, before they are started."""
        ...

    def require_ports(self, endpoints: Sequence[Endpoint]) -> None: ...

    def program(self, name: str, service: str, folder: Path, version: str) -> Program: ...

    def chaincode(self, consortium: Consortium, server: Endpoint) -> tuple[Endpoint, Endpoint]:
        """Returns where a chaincode server listens, and where its peer calls it."""
        ...


class ProcessRuntime:
    """Runs peers and orderers as processes."""

    listen: str | None = None

    def __init__(self, folder: Path, programs: binaries.Binaries | None) -> None:
        """Takes no `programs` for an existing network, where nothing of Fabric's is started."""
        self.servers: Supervisor = Processes(folder)
        self._programs = programs

    def prepare(self, consortium: Consortium, endpoints: Sequence[Endpoint]) -> None:
        pass

    def require_ports(self, endpoints: Sequence[Endpoint]) -> None:
        for endpoint in endpoints:
            ports.require_free(endpoint)

    def program(self, name: str, service: str, folder: Path, version: str) -> Program:
        # Not the user's environment, where CORE_* and ORDERER_* would override the settings.
        path = os.environ.get("PATH", "") + os.pathsep + os.defpath
        environment = {"PATH": path, "FABRIC_CFG_PATH": str(folder), **LOGGING}
        return Program(name, [getattr(self._programs, service), *ARGUMENTS[service]], folder, environment, version)

    def chaincode(self, consortium: Consortium, server: Endpoint) -> tuple[Endpoint, Endpoint]:
        return consortium.listening(server), server


@dataclass(frozen=True)
class Choice:
    """A user's choice of runtime, which the folder remembers."""

    runtime: str | None = None  # "docker" or "process"
    fabric_bin: Path | None = None

    @classmethod
    def remembered(cls, folder: Path) -> "Choice":
        with suppress(FileNotFoundError, ValueError, TypeError):
            runtime, programs = json.loads((folder / _CHOICE).read_bytes())
            return cls(runtime, Path(programs) if programs and Path(programs).is_dir() else None)
        return cls()

    def remember(self, folder: Path) -> None:
        programs = self.fabric_bin and str(self.fabric_bin.absolute())
        write_private(folder / _CHOICE, json.dumps([self.runtime, programs]).encode())


def choose(folder: Path, given: Choice) -> Choice:
    """Picks the runtime: as told; or as last time; or Docker, where it can be used and Fabric is not installed."""
    if given.fabric_bin and given.runtime == "docker":
        raise BadInput("--fabric-bin is for --runtime process; Docker takes Fabric from its images")
    last = Choice.remembered(folder)
    runtime = given.runtime or ("process" if given.fabric_bin else last.runtime)
    if runtime is None and not binaries.find() and find_spec("testcontainers"):
        from network.runtime.docker_containers import engine_answers

        runtime = "docker" if engine_answers() else None
    return Choice(runtime or "process", given.fabric_bin or last.fabric_bin)


def open_runtime(folder: Path, choice: Choice) -> Runtime:
    """Returns the chosen runtime, fetching Fabric if need be. It starts nothing."""
    if choice.runtime == "docker":
        from network.runtime.docker_containers import DockerRuntime

        return DockerRuntime(folder)
    return ProcessRuntime(folder, binaries.obtain(choice.fabric_bin))


def stop_servers(folder: Path) -> list[str]:
    """Stops every process and container of the folder, and returns the names of those that were running."""
    running = Processes(folder).stop_all()
    if Choice.remembered(folder).runtime == "docker":
        from network.runtime.docker_containers import Containers

        running += Containers(folder).remove_all()
    return running
