"""Peers and orderers in Docker, from Fabric's own images, started through testcontainers.

A folder's containers share one network namespace, which an idle container holds and publishes the ports of. So an
address means the same inside as outside, and a ledger can move between the runtimes. Each container sees only its
own server's folder and log, and runs as the user.
"""

import hashlib
import logging
import os
import shlex
import socket
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from docker.errors import DockerException, ImageNotFound, NotFound
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import DockerContainer
from testcontainers.core.docker_client import DockerClient

from fl_core.base.endpoints import DOCKER_HOST, Endpoint
from fl_core.base.errors import BadInput, Unavailable
from fl_core.base.transport import is_loopback
from fl_core.ledger.consortium.folder import Consortium
from network.fabric import ports
from network.fabric.binaries import VERSION
from network.fabric.config_files import LOGGING
from network.runtime.records import GRACE_S
from network.runtime.runtimes import ARGUMENTS
from network.runtime.supervisor import Program, Supervisor, uninterrupted

IMAGES = {service: f"hyperledger/fabric-{service}:{VERSION}" for service in ("peer", "orderer")}

_HOLDER = "ports"
_FOLDER, _NAME, _VERSION = (f"fedwitness.{label}" for label in ("folder", "name", "version"))
_HOME, _LOG = "/var/hyperledger", "/var/log/server.log"
_ADVICE = "`fabric-up --runtime process` needs no Docker."

# Its reaper would remove every container as soon as `fabric-up` had returned.
testcontainers_config.ryuk_disabled = True
logging.getLogger("testcontainers.core.container").setLevel(logging.WARNING)


def engine_answers() -> bool:
    """Tells whether there is an engine to use by default. A rootless one cannot reach the chaincode servers."""
    with suppress(Unavailable):
        return not _is_rootless(_connect())
    return False


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except (DockerException, OSError) as error:
        raise Unavailable(f"Docker failed: {getattr(error, 'explanation', None) or error}. {_ADVICE}") from error


@_reporting()
def _is_rootless(engine: Any) -> bool:
    return "name=rootless" in engine.info().get("SecurityOptions", ())


@_reporting()
def _connect() -> Any:
    engine = DockerClient().client
    if engine.api.base_url != "http+docker://localhost":
        raise Unavailable(f"this Docker engine is not on a local socket, so it may not see the folder. {_ADVICE}")
    engine.ping()
    return engine


class Containers(Supervisor):
    """Supervises one folder's Docker containers."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.engine = _connect()
        self.published: dict[str, tuple[str, int]] = {}
        self._folder = str(folder.resolve())

    @_reporting()
    def running(self) -> list[str]:
        return sorted(each.labels[_NAME] for each in self._all() if each.status == "running")

    @_reporting()
    def version(self, name: str) -> str | None:
        with suppress(NotFound):
            container = self.engine.containers.get(self._full(name))
            return container.labels[_VERSION] if container.status == "running" else None
        return None

    @_reporting()
    def has_ended(self, name: str) -> bool:
        return self.version(name) is None or (name in self._log_starts and self.inspect(name)["RestartCount"] > 0)

    @_reporting()
    @uninterrupted()
    def stop(self, names: Iterable[str]) -> None:
        def remove(name: str) -> None:
            with suppress(NotFound):
                self.engine.api.stop(self._full(name), timeout=GRACE_S)
                self.engine.api.remove_container(self._full(name), v=True)

        with ThreadPoolExecutor() as pool:
            list(pool.map(remove, set(names)))

    @_reporting()
    def remove_all(self) -> list[str]:
        """Removes the folder's containers, and returns the names of the servers that were running."""
        running = self.running()
        self.stop(each.labels[_NAME] for each in self._all())
        return [name for name in running if name != _HOLDER]

    @_reporting()
    def _launch(self, program: Program) -> None:
        rootless = _is_rootless(self.engine)  # there it is root who stands for the user
        options: dict[str, Any] = {
            "labels": {_FOLDER: self._folder, _NAME: program.name, _VERSION: program.version},
            "user": "0:0" if rootless else f"{os.getuid()}:{os.getgid()}",
            "restart_policy": {"Name": "unless-stopped"},
            "cap_drop": ["ALL"],
            "security_opt": ["no-new-privileges"],
        }
        service = "orderer" if program.command[0] == "orderer" else "peer"
        # Docker would hand on the user's proxy, through which a peer cannot reach its chaincode.
        environment = {"no_proxy": "*", "NO_PROXY": "*", **(program.environment or {})}
        container = DockerContainer(IMAGES[service], name=self._full(program.name), env=environment)
        script = f"exec {shlex.join(map(str, program.command))}"
        if program.folder:
            container.with_volume_mapping(str(program.folder), _HOME, "rw")
            container.with_volume_mapping(str(self.log(program.name)), _LOG, "rw")
            options |= {"network_mode": f"container:{self._full(_HOLDER)}", "working_dir": _HOME}
            script = f"umask 077; {script} >>{_LOG} 2>&1"
        else:
            container.ports = self.published  # `with_bind_ports` cannot name an address, and would publish on all
            options |= {"extra_hosts": {DOCKER_HOST: "host-gateway"}, "stop_signal": "SIGKILL"}
        container.with_command(["sh", "-c", script]).with_kwargs(**options).start()

    def inspect(self, name: str) -> Any:
        return self.engine.api.inspect_container(self._full(name))

    def _all(self) -> list[Any]:
        return self.engine.containers.list(
            all=True, filters={"label": f"{_FOLDER}={self._folder}"}, ignore_removed=True
        )

    def _full(self, name: str) -> str:
        return f"fedwitness-{hashlib.sha256(self._folder.encode()).hexdigest()[:8]}-{name}"


class DockerRuntime:
    """Runs peers and orderers in containers."""

    listen: str | None = "0.0.0.0"  # inside the containers, where Docker brings what it publishes

    def __init__(self, folder: Path) -> None:
        if ":" in str(folder):
            raise BadInput(f"Docker cannot mount {folder}, which has a colon in it; name another folder with --dir")
        self._containers = Containers(folder)
        self.servers: Supervisor = self._containers
        for image in IMAGES.values():
            self._obtain(testcontainers_config.hub_image_name_prefix + image)

    def prepare(self, consortium: Consortium, endpoints: Sequence[Endpoint]) -> None:
        for peer in consortium.serving("peer"):
            if is_loopback(peer.host) and not consortium.holds(peer.organisation):
                raise BadInput(f"a container cannot reach {peer.organisation} on loopback; use --runtime process")
        published = {f"{each.port}/tcp": (_address_of(each.host), each.port) for each in endpoints}
        containers, version = self._containers, repr(published)
        if containers.version(_HOLDER) != version:
            containers.remove_all()  # they have lost their network, or are about to
            for endpoint in endpoints:
                ports.require_free(endpoint)
            containers.published = published
            containers.start(Program(_HOLDER, ["sleep", str(2**31 - 1)], version=version))

    def require_ports(self, endpoints: Sequence[Endpoint]) -> None:
        """Checks nothing, since Docker holds the ports already."""

    def program(self, name: str, service: str, folder: Path, version: str) -> Program:
        environment = {"FABRIC_CFG_PATH": _HOME, **LOGGING}
        return Program(name, [service, *ARGUMENTS[service]], folder, environment, version)

    @_reporting()
    def chaincode(self, consortium: Consortium, server: Endpoint) -> tuple[Endpoint, Endpoint]:
        """Puts the chaincode server on Docker's bridge, or on loopback if the engine is in a virtual machine."""
        called = replace(server, host=DOCKER_HOST)
        holder = self._containers.inspect(_HOLDER)
        bridge = holder["NetworkSettings"]["Networks"]["bridge"]["Gateway"]
        with suppress(BadInput):
            ports.require_local(bridge)
            return replace(server, host=bridge), called
        return server, called

    @_reporting()
    def _obtain(self, image: str) -> None:
        images = self._containers.engine.images
        try:
            images.get(image)
        except ImageNotFound:
            print(f"Pulling {image} ...", file=sys.stderr)
            images.pull(image)


def _address_of(host: str) -> str:
    """Resolves a host, since Docker publishes on an address and never on a name."""
    return host if ":" in host else socket.gethostbyname(host)
