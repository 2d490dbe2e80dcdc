"""Applies `--listen` and `--public-name` to Fabric: the peers follow the gateway, for auditors to reach."""

import ipaddress
import re
from contextlib import suppress
from dataclasses import replace

from fl_core.base.endpoints import LOOPBACK
from fl_core.base.errors import BadInput
from fl_core.ledger.consortium.folder import Consortium
from gateway.federation.folder import Address, Home, choose_address
from network.fabric import ports

_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_NAME = re.compile(rf"({_LABEL}\.)*(?=[a-z0-9-]*[a-z]){_LABEL}")


def host_named(given: str) -> str:
    """Returns a host's name or address as a certificate spells it, and refuses anything else."""
    host = given.strip().lower().removesuffix(".")
    with suppress(ValueError):
        if not (address := ipaddress.ip_address(host.strip("[]"))).is_unspecified and "%" not in host:
            return str(address)
    if len(host) > 253 or not _NAME.fullmatch(host):
        raise BadInput(f"{given!r} is not a host's name or address; give one such as fl.example.org, with no port")
    return host


def own_host(consortium: Consortium) -> str:
    """Returns the host name that a separate organisation gave the others."""
    return consortium.endpoint(consortium.own[0], "chaincode" if consortium.existing else "peer").host


def exposed(consortium: Consortium, listen: str | None, public_name: str | None) -> Consortium:
    if not (listen or public_name):
        return consortium
    if not consortium.single_party:
        host = own_host(consortium)
        if public_name and host_named(public_name) != host:
            raise BadInput(f"the other organisations know this one as {host}, and that name cannot change")
        address = choose_address(Address(consortium.listen or host, host), listen, host)
        ports.require_local(address.listen)
        return replace(consortium, listen=address.listen)
    address = choose_address(Home(consortium.folder).address() or Address(), listen, public_name)
    ports.require_local(address.listen)
    public = host_named(address.public_name)
    host = LOOPBACK if address.listen == LOOPBACK else public  # a tunnel to the gateway does not lead to the peers
    endpoints = tuple(replace(each, host=host) if each.service == "peer" else each for each in consortium.endpoints)
    return replace(consortium, listen=address.listen, endpoints=endpoints)
