"""Says where servers are, and reads and writes `host:port`."""

import re
from dataclasses import dataclass

LOOPBACK = "127.0.0.1"
EVERY_ADDRESS = ("0.0.0.0", "::")
DOCKER_HOST = "host.docker.internal"  # the machine itself, to a peer in a container


@dataclass(frozen=True)
class Endpoint:
    """The host and port of one service of one organisation."""

    organisation: str
    service: str  # "peer", "chaincode", "orderer" or "orderer-admin"
    host: str
    port: int
    number: int = 1  # among its organisation's orderers

    @property
    def name(self) -> str:
        return self.service if self.number == 1 else f"{self.service}{self.number}"

    @property
    def address(self) -> str:
        return join_address(self.host, self.port)

    def belongs_to(self, server: "Endpoint") -> bool:
        """Says whether this is one of `server`'s endpoints. An orderer has two, and other servers one."""
        alike = (self.organisation, self.number) == (server.organisation, server.number)
        return alike and self.service.startswith(server.service)


def dialled(listen: str) -> str:
    """Returns the host by which a machine reaches its own listener."""
    return LOOPBACK if listen in EVERY_ADDRESS else listen


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def split_address(address: str) -> tuple[str, int | None]:
    """Returns the host, out of any brackets, and the port, or None if what follows the last colon is no port."""
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port) if re.fullmatch(r"[0-9]{1,5}", port) and int(port) < 65536 else None
