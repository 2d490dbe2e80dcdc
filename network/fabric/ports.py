"""Picks a network's ports. Those that others have been told of are picked once."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import replace

from fl_core.base.endpoints import LOOPBACK, Endpoint
from fl_core.base.errors import Unavailable
from fl_core.base.ports import fresh_ports, is_free
from fl_core.ledger.consortium.folder import ORDERING, ORGANISATIONS, Consortium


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


def with_private_ports_free(consortium: Consortium, running: Container[str]) -> Consortium:
    """Moves any own chaincode server whose port another program has taken. Only its own peer calls it."""

    def is_blocked(each: Endpoint) -> bool:
        ours = each.service == "chaincode" and consortium.holds(each.organisation) and not consortium.existing
        return ours and f"{each.name}-{each.organisation}" not in running and not is_free(each.host, each.port)

    with fresh_ports() as ports:
        endpoints = [replace(each, port=next(ports)) if is_blocked(each) else each for each in consortium.endpoints]
    return replace(consortium, endpoints=tuple(endpoints))


def require_free(endpoint: Endpoint) -> None:
    if not is_free(endpoint.host, endpoint.port):
        raise Unavailable(
            f"port {endpoint.port} belongs to this network's {endpoint.name}-{endpoint.organisation}, but another "
            "program is using it; stop that program and run `fabric-up` again"
        )


def require_local(host: str) -> None:
    is_free(host, 0)
