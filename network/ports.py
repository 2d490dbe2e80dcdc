"""Picking a network's ports. They are picked once, because the genesis block names them."""

import errno
import random
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ledger.consortium import ORDERING, ORGANISATIONS
from ledger.endpoints import LOOPBACK, Endpoint
from wire.errors import BadInput, Unavailable

# Below the ports that systems give to outgoing connections, one of which could be in the way at a restart.
_PORTS = range(20_000, 32_000)


@contextmanager
def fresh_ports() -> Iterator[Iterator[int]]:
    """No other network picks them while the block runs: the same UDP ports are held as a claim."""
    with ExitStack() as claims:
        yield (port for port in random.sample(_PORTS, len(_PORTS)) if _claim(port, claims) and _is_free(LOOPBACK, port))


@contextmanager
def fresh_endpoints(orderers: int = 1) -> Iterator[list[Endpoint]]:
    with fresh_ports() as ports:
        members = [each for name in ORGANISATIONS for each in member_endpoints(name, LOOPBACK, ports)]
        yield ordering_endpoints(ORDERING, orderers, LOOPBACK, ports) + members


def member_endpoints(name: str, host: str, ports: Iterator[int]) -> list[Endpoint]:
    return [Endpoint(name, "peer", host, next(ports)), Endpoint(name, "chaincode", LOOPBACK, next(ports))]


def ordering_endpoints(name: str, count: int, host: str, ports: Iterator[int]) -> list[Endpoint]:
    return [
        Endpoint(name, service, where, next(ports), number)
        for number in range(1, count + 1)
        for service, where in (("orderer", host), ("orderer-admin", LOOPBACK))
    ]


def require_free(endpoint: Endpoint) -> None:
    if not _is_free(endpoint.host, endpoint.port):
        raise Unavailable(
            f"port {endpoint.port} belongs to this network's {endpoint.name}-{endpoint.organisation}, but another "
            "program is using it; stop that program and run `fabric-up` again"
        )


def require_local(host: str) -> None:
    _is_free(host, 0)


def _is_free(host: str, port: int) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
    except (OSError, TypeError, UnicodeError) as error:
        if getattr(error, "errno", None) in (errno.EADDRINUSE, errno.EACCES):
            return False
        raise BadInput(f"{host} is not one of this machine's addresses; give one that is with --listen") from None
    return True


def _claim(port: int, claims: ExitStack) -> bool:
    try:
        claims.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind((LOOPBACK, port))
    except OSError:
        return False
    return True
