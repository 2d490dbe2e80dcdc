"""Makes single-use invites. That touches no ledger, and only the organisation that makes one ever has its secret."""

import json
import shutil
from pathlib import Path

from chaincode.governance.founding import federation_id
from fl_core.base.clock import DAY_MS, now_ms
from fl_core.base.errors import BadInput
from fl_core.base.files import write_private
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.protocol.identity import key_pem, new_key, public_der
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.audit_pb2 import AuditorInvite, UpdateAccess
from fl_core.messages.generated.organisations_pb2 import InviteTicket
from fl_core.messages.signing import SigningKey, decode, encode, load_key, public
from fl_core.store.api import open_store
from gateway.federation.charter import charter_in, pinned_block
from gateway.federation.folder import Address, Home
from gateway.federation.gateway_ca import Certificates
from gateway.federation.invites.approvals import approve, approved_terms
from gateway.federation.invites.auditors import GATEWAY_FILE, draft_invite

FORMAT = 1


def make_invites(consortium: Consortium, count: int, days: float) -> list[api.Invite]:
    """Makes sites' invites in a folder that holds every organisation's keys."""
    if not consortium.single_party:
        raise BadInput("here an invite needs a second organisation's signature; make it with `fl-org invite`")

    def invite() -> api.Invite:
        ticket, secret, tls_key = _begin(consortium, days)
        return _assemble(consortium, ticket, secret, tls_key)

    return [invite() for _ in range(count)]


def begin_invite(consortium: Consortium, days: float) -> InviteTicket:
    """Returns the ticket for a site's invite, whose secrets wait in this folder until it comes back."""
    ticket, secret, tls_key = _begin(consortium, days)
    waiting = _waiting(consortium, check_ticket(consortium, ticket))
    write_private(waiting / "secret", secret.private_bytes_raw())
    write_private(waiting / "tls.key", tls_key)
    return ticket


def begin_auditor_invite(consortium: Consortium, days: float) -> InviteTicket:
    """Returns the ticket for an auditor who is to see updates. The invite waits in this folder meanwhile."""
    invite = draft_invite(consortium, consortium.own[0], True, days)
    ticket = InviteTicket(approvals=invite.approvals, for_auditor=True)
    write_private(_waiting(consortium, check_ticket(consortium, ticket)) / "invite", encode(invite))
    return ticket


def check_ticket(consortium: Consortium, ticket: InviteTicket) -> pb.Ticket | UpdateAccess:
    charter = charter_in(consortium.folder)
    if ticket.for_auditor:
        return approved_terms(charter, ticket.approvals, UpdateAccess)
    return approved_terms(charter, ticket.approvals, pb.Ticket)


def countersign(consortium: Consortium, ticket: InviteTicket) -> InviteTicket:
    terms, signed = check_ticket(consortium, ticket), InviteTicket()
    if any(approval.organisation in consortium.own for approval in ticket.approvals):
        raise BadInput("this organisation has signed that ticket already; it takes another one's signature")
    signed.CopyFrom(ticket)
    _sign(consortium, signed, terms)
    if not (signed.tls_certificate or signed.for_auditor):
        raise BadInput(f"send this ticket to {consortium.operator}: only the operator can let it reach the gateway")
    return signed


def finish_invite(consortium: Consortium, ticket: InviteTicket) -> api.Invite | AuditorInvite:
    waiting = _waiting(consortium, check_ticket(consortium, ticket))
    if not waiting.is_dir():
        raise BadInput("this ticket was not begun in this folder, or has been made into an invite already")
    if len(ticket.approvals) < 2:
        raise BadInput("this ticket still needs another organisation's `fl-org countersign`")
    if not ticket.for_auditor:
        return _assemble(consortium, ticket, load_key(waiting / "secret"), (waiting / "tls.key").read_bytes())
    invite = decode(AuditorInvite, (waiting / "invite").read_bytes())
    del invite.approvals[:]
    invite.approvals.extend(ticket.approvals)
    return invite


def forget_secret(consortium: Consortium, ticket: InviteTicket) -> None:
    shutil.rmtree(_waiting(consortium, check_ticket(consortium, ticket)))


def _waiting(consortium: Consortium, terms: pb.Ticket | UpdateAccess) -> Path:
    name = terms.invite_key if isinstance(terms, pb.Ticket) else terms.certificate
    return consortium.home(consortium.own[0]) / "invites" / (name.hex() or "none")


def _begin(consortium: Consortium, days: float) -> tuple[InviteTicket, SigningKey, bytes]:
    secret, tls_key = SigningKey.generate(), new_key()
    federation = federation_id(charter_in(consortium.folder))
    terms = pb.Ticket(federation=federation, invite_key=public(secret), expires_ms=now_ms() + int(days * DAY_MS))
    ticket = InviteTicket(tls_key=public_der(tls_key))
    _sign(consortium, ticket, terms)
    return ticket, secret, key_pem(tls_key)


def _sign(consortium: Consortium, ticket: InviteTicket, terms: pb.Ticket | UpdateAccess) -> None:
    ticket.approvals.extend(approve(consortium, terms))
    if consortium.operator in consortium.own and not ticket.for_auditor:
        days = (terms.expires_ms - now_ms()) / DAY_MS
        ticket.tls_certificate = Certificates(Home(consortium.folder)).for_invite(ticket.tls_key, days)


def _assemble(consortium: Consortium, ticket: InviteTicket, secret: SigningKey, tls_key: bytes) -> api.Invite:
    folder, home = consortium.folder, Home(consortium.folder)
    if consortium.operator in consortium.own:
        gateway = json.loads(Certificates(home).public_file(home.address() or Address()))
    else:
        gateway = json.loads((folder / GATEWAY_FILE).read_bytes())
    return api.Invite(
        format=FORMAT,
        address=gateway["address"],
        gateway_authority=gateway["authority"].encode(),
        genesis_block=pinned_block(consortium),
        approvals=ticket.approvals,
        secret=secret.private_bytes_raw(),
        tls_certificate=ticket.tls_certificate,
        tls_key=tls_key,
        definition=open_store(folder).read(charter_in(folder).definition),
    )
