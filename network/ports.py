"""Picking a network's ports. They are picked once, because the genesis block names them."""

import random
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ledger.consortium import ORDERING, ORGANISATIONS, Endpoint

HOST = "127.0.0.1"

# Below the ports that systems give to outgoing connections, one of which could be in the way at a restart.
_PORTS = range(20_000, 32_000)
_SERVICES = (
    (ORDERING, "orderer"),
    (ORDERING, "orderer-admin"),
    *((organisation, service) for organisation in ORGANISATIONS for service in ("peer", "chaincode")),
)


@contextmanager
def fresh_endpoints() -> Iterator[list[Endpoint]]:
    """No other network picks them while the block runs: the same UDP ports are held as a claim."""
    with ExitStack() as claims:
        free = (port for port in random.sample(_PORTS, len(_PORTS)) if _claim(port, claims) and is_free(port))
        yield [Endpoint(organisation, service, HOST, next(free)) for organisation, service in _SERVICES]


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return _binds(probe, port)


def _claim(port: int, claims: ExitStack) -> bool:
    return _binds(claims.enter_context(socket.socket(type=socket.SOCK_DGRAM)), port)


def _binds(candidate: socket.socket, port: int) -> bool:
    try:
        candidate.bind((HOST, port))
    except OSError:
        return False
    return True
