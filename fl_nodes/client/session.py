"""Who a node is, whom it trusts, and how it reads the ledger through a gateway that it does not trust."""

import hashlib
import hmac
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from cryptography.hazmat.primitives import serialization
from fabric_protos.common.common_pb2 import Block

from chaincode import versions
from chaincode.charters import charter_digest
from chaincode.governance.founding import pinned_hash
from fl_core.base.errors import BadInput, Failed, Unavailable
from fl_core.base.files import write_private
from fl_core.base.text import excerpt
from fl_core.ledger.consortium.expiry import has_expired
from fl_core.ledger.protocol.blocks import data_hash, header_hash
from fl_core.ledger.protocol.identity import key_pem, new_key
from fl_core.ledger.validation.channel import Channel
from fl_core.ledger.validation.endorsed_read import endorsed_result
from fl_core.messages.formats import INVITE_FORMAT
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import SigningKey, create_key, decode, load_key, pseudonym, public, sign
from fl_nodes.client.link import GrpcLink, Link
from fl_nodes.client.successors import Successor, require_all_signed, successor_in
from fl_nodes.journal import NodeFolder


@dataclass(frozen=True)
class LedgerView:
    """The ledger as every organisation's peer saw it after we asked."""

    federation: pb.Federation
    head: pb.Head
    rounds: dict[int, pb.Round]
    reply: pb.Reply
    waiting_for: str  # only the gateway's word


class Membership:
    """An enrolled node's key, trust root and link to the gateway."""

    def __init__(self, folder: NodeFolder, link: Link, agree: Callable[[Successor], None] = require_all_signed) -> None:
        """`agree` is shown any successor to the ledger, and raises unless the node is to follow it."""
        self.folder, self.link, self._agree = folder, link, agree
        invite = folder.require(api.Invite)
        self.key = load_key(folder.signing_key)
        self.id = pseudonym(public(self.key))
        self.federation = federation_of(invite)
        self._definition = hashlib.sha256(invite.definition).digest()
        self._trust(invite)

    def ask(
        self, *, round_: int = 0, absent: Iterable[bytes] = (), request: bytes = b"", taint: bool = False
    ) -> pb.Ask:
        return pb.Ask(
            nonce=os.urandom(16), participant=self.id, round=round_, absent=absent, request=request, taint=taint
        )

    def read(self, **question: Any) -> LedgerView:
        """Puts a question to the ledger, in the words that `ask` takes, and returns the verified answer."""
        ask = self.ask(**question)
        return self.verify_view(ask, self.link.read(ask))

    def blank_seeds(self, view: LedgerView) -> list[bytes]:
        """Returns the seeds of this node's blank commitments. A request shows them all, so each starts a new one."""
        secret, count = self.key.private_bytes_raw(), len(view.reply.participant.requests) + 1
        return [hmac.digest(secret, b"fedwitness/blank-seed/v1\0" + n.to_bytes(4), "sha256") for n in range(count)]

    def verify_view(self, ask: pb.Ask, endorsed: api.Endorsed) -> LedgerView:
        """Verifies that the endorsed answer is fresh and from our federation, and returns it."""
        if endorsed.genesis_block not in (b"", self._genesis_block):
            self._follow(ask, endorsed)
        return self._verified(ask, endorsed, self._genesis_block)

    def _trust(self, invite: api.Invite) -> None:
        self._genesis_block = invite.genesis_block
        self.genesis, _ = trust_root(invite.genesis_block)

    def _follow(self, ask: pb.Ask, endorsed: api.Endorsed) -> None:
        """Moves the node's trust to the successor that answers, unless another command has done so already."""
        invite = self.folder.require(api.Invite)
        if endorsed.genesis_block != invite.genesis_block:
            federation = self._verified(ask, endorsed, endorsed.genesis_block).federation
            self._agree(successor_in(federation, invite.charter or self.federation))
            invite.genesis_block, invite.charter = endorsed.genesis_block, charter_digest(federation.charter)
            self.folder.keep(invite)
        self._trust(invite)

    def _verified(self, ask: pb.Ask, endorsed: api.Endorsed, genesis_block: bytes) -> LedgerView:
        genesis, channel = trust_root(genesis_block)
        asks, view = _endorsed_view(endorsed.envelope, channel)
        if ask not in asks:
            raise Failed("the gateway passed on the ledger's answer to an earlier question; tell the auditor")
        charter = view.federation.charter
        if view.federation.id != self.federation or pinned_hash(charter) != genesis:
            raise Failed("the gateway answers from another federation than the invite's")
        versions.numbered(view.federation.version)
        if charter.definition != self._definition:
            raise Failed("the invite describes another model or other classes than the ledger does")
        if {organisation.name for organisation in charter.organisations} != set(channel.organisations):
            raise Failed("the federation's charter does not name the ledger's organisations")
        rounds = {round_.number: round_ for round_ in view.rounds}
        return LedgerView(
            view.federation,
            view.head,
            rounds,
            view.replies[asks.index(ask)],
            excerpt(endorsed.waiting_for),
        )


@lru_cache(maxsize=1)
def _endorsed_view(envelope: bytes, channel: Channel) -> tuple[list[pb.Ask], pb.View]:
    """Checks the endorsements. It is cached, as a simulation shows one envelope to many nodes in turn."""
    argument, result, _ = endorsed_result(envelope, channel, "view")
    return list(pb.Asks.FromString(argument).asks), pb.View.FromString(result)


@contextmanager
def connected(folder: NodeFolder) -> Iterator[Membership]:
    member = Membership(folder, link_of(folder))
    try:
        yield member
    except Unavailable:
        require_in_date(folder)
        raise
    finally:
        member.link.close()  # a renewal may have replaced it


def link_of(folder: NodeFolder) -> GrpcLink:
    credentials = folder.require(api.Credentials)
    return GrpcLink(folder.require(api.Invite), credentials, folder.tls_key.read_bytes())


def has_lapsed(folder: NodeFolder) -> bool:
    """Returns whether the node's certificate for the gateway has expired."""
    return folder.is_enrolled and has_expired(folder.require(api.Credentials).certificate)


def require_in_date(folder: NodeFolder) -> None:
    if has_lapsed(folder):
        raise Unavailable(
            "this node's certificate for the gateway has expired. Ask for any new invite and run `fl-node start "
            "--invite FILE`: the node stays who it was. `fl-node leave --now -o FILE` works without it"
        )


@lru_cache(maxsize=4)
def trust_root(genesis_block: bytes) -> tuple[bytes, Channel]:
    """Returns the genesis hash, which a site compares with another organisation's, and the channel that it pins."""
    block = Block.FromString(genesis_block)
    if block.header.data_hash != data_hash(block.data.data):
        raise BadInput("the invite's genesis block has been altered; ask for a new invite")
    return header_hash(block.header), Channel.from_block(block)


def federation_of(invite: api.Invite) -> bytes:
    if invite.format != INVITE_FORMAT or not invite.approvals:
        raise BadInput(f"this invite has format {invite.format}, and this release reads format {INVITE_FORMAT}")
    return decode(pb.Ticket, invite.approvals[0].ticket.body).federation


def enrolment(folder: NodeFolder, invite: api.Invite) -> api.EnrolRequest:
    """Makes the node's keys and returns its request to enrol.

    The keys are on disk before the invite is spent, so a crash at any point can be made good by repeating.
    """
    trust_root(invite.genesis_block)
    folder.keep(invite)
    key = create_key(folder.signing_key)
    if not folder.tls_key.exists():
        write_private(folder.tls_key, key_pem(new_key()))
    tls_key = serialization.load_pem_private_key(folder.tls_key.read_bytes(), None).public_key()
    der = tls_key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    secret, federation = SigningKey.from_private_bytes(invite.secret), federation_of(invite)
    claim = pb.Claim(federation=federation, invite_key=public(secret), participant_key=public(key))
    return api.EnrolRequest(
        enrolment=pb.Enrolment(
            approvals=invite.approvals, by_invite=sign(secret, claim), by_participant=sign(key, claim)
        ),
        certificate_request=sign(key, api.CertificateRequest(federation=federation, tls_key=der)),
    )
