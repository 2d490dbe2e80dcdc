"""Asks one of a network's servers how it is, over a new connection and without writing anything.

Each function raises `Unavailable`, with the cause in a few words, if the server cannot do its work.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import grpc
from fabric_protos.common import common_pb2 as common
from fabric_protos.orderer.ab_pb2 import SeekInfo, SeekNewest, SeekPosition

from fl_core.base.endpoints import Endpoint
from fl_core.base.errors import Unavailable
from fl_core.base.release import RELEASE
from fl_core.base.text import excerpt
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import PROBE, Call, Contract, Refused, State
from fl_core.ledger.fabric.peers import REFUSED, WRONG_TIME, Orderer, Peer
from fl_core.ledger.protocol.identity import Identity
from fl_core.ledger.protocol.proposal import propose, seek_request

PATIENCE_S = 6
_ANSWER = re.compile(r"fedwitness ([\w.+-]{1,40}), with rules up to version (\d{1,4})")


@dataclass(frozen=True)
class Release:
    """A release of fedwitness, by its server's own word."""

    name: str
    newest_rules: int


_FIRST = Release("0.1.0", 1)  # which does not know the question


def telling_release(contract: Contract, newest_rules: int) -> Contract:
    """Returns a contract that also answers the probe. It does so by refusing, so no transaction can come of it."""

    def execute(call: Call, state: State) -> bytes:
        if call.function == PROBE:
            raise Refused(f"fedwitness {RELEASE}, with rules up to version {newest_rules}")
        return contract(call, state)

    return execute


def chaincode_release(consortium: Consortium, identity: Identity, organisation: str) -> Release:
    """Returns the release that an organisation's chaincode server runs. It also checks its clock against ours."""
    proposal = propose(identity, PROBE, b"", channel=consortium.channel)
    with closing(Peer(consortium, organisation)) as peer, answering():
        response = peer.endorser.ProcessProposal(proposal.signed, timeout=PATIENCE_S).response
    if response.status == WRONG_TIME:
        raise Unavailable("has a clock that is more than 5 s from this host's; set both clocks")
    if response.status != REFUSED:
        raise Unavailable("is not connected to its peer")
    answer = _ANSWER.fullmatch(response.message)
    return Release(answer[1], int(answer[2])) if answer else _FIRST


def peer_height(consortium: Consortium, identity: Identity, organisation: str) -> int:
    with closing(Peer(consortium, organisation)) as peer:
        return _height(consortium, identity, peer.deliver.Deliver)


def orderer_height(consortium: Consortium, identity: Identity, endpoint: Endpoint) -> int:
    with closing(Orderer(consortium, endpoint)) as orderer:
        return _height(consortium, identity, orderer.service.Deliver)


@contextmanager
def answering() -> Iterator[None]:
    """Tells a server that is gone from one that hangs."""
    try:
        yield
    except grpc.RpcError as error:
        if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
            raise Unavailable(f"has not answered in {PATIENCE_S} s: it hangs, or the way to it is cut") from None
        if error.code() == grpc.StatusCode.UNAVAILABLE:
            raise Unavailable("does not answer") from None
        raise Unavailable(f"refuses: {excerpt(error.details() or error.code().name)}") from None


def _height(consortium: Consortium, identity: Identity, deliver: Callable[..., Any]) -> int:
    """Returns how many blocks a server has."""
    newest = SeekPosition(newest=SeekNewest())
    seek = SeekInfo(start=newest, stop=newest, content_type=SeekInfo.HEADER_WITH_SIG)
    with answering():
        first, *_ = deliver(iter([seek_request(identity, consortium.channel, seek)]), timeout=PATIENCE_S)
    if not first.HasField("block"):
        hint = "; a certificate may have expired" if first.status == common.FORBIDDEN else ""
        raise Unavailable(f"does not serve the channel ({common.Status.Name(first.status)}){hint}")
    return int(first.block.header.number) + 1
