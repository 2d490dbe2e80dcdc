"""Picks a network's ports. They are picked once, because the genesis block names them."""

from collections.abc import Iterator
from contextlib import contextmanager

from fl_core.base.endpoints import LOOPBACK, Endpoint
from fl_core.base.errors import Unavailable
from fl_core.base.ports import fresh_ports, is_free
from fl_core.ledger.consortium.folder import ORDERING, ORGANISATIONS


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
    if not is_free(endpoint.host, endpoint.port):
        raise Unavailable(
            f"port {endpoint.port} belongs to this network's {endpoint.name}-{endpoint.organisation}, but another "
            "program is using it; stop that program and run `fabric-up` again"
        )


def require_local(host: str) -> None:
    is_free(host, 0)
