"""Gathers organisations' signatures on the terms of an invite. A ticket carries them from one folder to another."""

from collections.abc import Sequence

from chaincode.governance.enrolment import Terms, signed_terms
from chaincode.governance.founding import federation_id
from fl_core.base.clock import DAY_MS, now_ms, stamp
from fl_core.base.errors import BadInput, Failed
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.consortium.keys import organisation_key
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.audit_pb2 import UpdateAccess
from fl_core.messages.generated.organisations_pb2 import InviteTicket
from fl_core.messages.signing import decode, load_key, sign
from gateway.federation.charter import charter_in
from gateway.federation.folder import Home
from gateway.federation.gateway_ca import Certificates


def approve(consortium: Consortium, terms: pb.Ticket | UpdateAccess) -> list[pb.Approval]:
    """Signs the terms for each organisation whose keys this folder holds."""
    return [
        pb.Approval(organisation=name, ticket=sign(load_key(organisation_key(consortium, name)), terms))
        for name in consortium.own
    ]


def approved_terms(charter: pb.Charter, approvals: Sequence[pb.Approval], kind: type[Terms]) -> Terms:
    """Verifies that different organisations signed the same terms, and returns those. The caller counts them."""
    terms = decode(kind, approvals[0].ticket.body) if approvals else kind()
    if terms.federation != federation_id(charter):
        raise Failed("this ticket is not for this federation")
    if any(signed != terms for signed in signed_terms(charter, approvals, kind)):
        raise Failed("the signatures on this ticket are not on one invite")
    if terms.expires_ms < now_ms():
        raise Failed(f"this ticket expired on {stamp(terms.expires_ms)}; begin again with `fl-org invite`")
    if terms.expires_ms > now_ms() + 3651 * DAY_MS:
        raise Failed("this ticket would last for more than ten years")
    return terms


def check_ticket(consortium: Consortium, ticket: InviteTicket) -> pb.Ticket | UpdateAccess:
    """Verifies a ticket's signatures, and returns the terms that they approve."""
    charter = charter_in(consortium.folder)
    if ticket.for_auditor:
        return approved_terms(charter, ticket.approvals, UpdateAccess)
    return approved_terms(charter, ticket.approvals, pb.Ticket)


def sign_ticket(consortium: Consortium, ticket: InviteTicket, terms: pb.Ticket | UpdateAccess) -> InviteTicket:
    """Returns the ticket with this folder's approvals added. The operator also certifies a site's first TLS key."""
    signed = InviteTicket()
    signed.CopyFrom(ticket)
    signed.approvals.extend(approve(consortium, terms))
    if consortium.holds(consortium.operator) and not ticket.for_auditor:
        days = (terms.expires_ms - now_ms()) / DAY_MS
        signed.tls_certificate = Certificates(Home(consortium.folder)).for_invite(ticket.tls_key, days)
    return signed


def countersign(consortium: Consortium, ticket: InviteTicket) -> InviteTicket:
    """Checks and signs a ticket that another organisation began."""
    terms = check_ticket(consortium, ticket)
    if any(approval.organisation in consortium.own for approval in ticket.approvals):
        raise BadInput("this organisation has signed that ticket already; it takes another one's signature")
    signed = sign_ticket(consortium, ticket, terms)
    if not (signed.tls_certificate or signed.for_auditor):
        raise BadInput(f"send this ticket to {consortium.operator}: only the operator can let it reach the gateway")
    return signed
