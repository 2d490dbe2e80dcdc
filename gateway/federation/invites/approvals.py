"""Makes and verifies organisations' signatures on the terms of an invite."""

from collections.abc import Sequence
from typing import TypeVar

from chaincode.governance.founding import federation_id
from fl_core.base.clock import DAY_MS, now_ms, stamp
from fl_core.base.errors import Failed
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.consortium.keys import organisation_key
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.audit_pb2 import UpdateAccess
from fl_core.messages.signing import decode, load_key, sign, verify

Terms = TypeVar("Terms", pb.Ticket, UpdateAccess)


def approve(consortium: Consortium, terms: pb.Ticket | UpdateAccess) -> list[pb.Approval]:
    """Signs the terms for each organisation whose keys this folder holds."""
    return [
        pb.Approval(organisation=name, ticket=sign(load_key(organisation_key(consortium, name)), terms))
        for name in consortium.own
    ]


def approved_terms(charter: pb.Charter, approvals: Sequence[pb.Approval], kind: type[Terms]) -> Terms:
    """Verifies that different organisations signed the same terms, and returns those. The caller counts them."""
    keys = {organisation.name: organisation.key for organisation in charter.organisations}
    signers = [approval.organisation for approval in approvals]
    terms = decode(kind, approvals[0].ticket.body) if approvals else kind()
    if terms.federation != federation_id(charter) or not keys.keys() >= set(signers):
        raise Failed("this ticket is not for this federation")
    if len(set(signers)) < len(signers) or any(
        verify(kind, approval.ticket, keys[approval.organisation]) != terms for approval in approvals
    ):
        raise Failed("the signatures on this ticket are not by different organisations on one invite")
    if terms.expires_ms < now_ms():
        raise Failed(f"this ticket expired on {stamp(terms.expires_ms)}; begin again with `fl-org invite`")
    if terms.expires_ms > now_ms() + 3651 * DAY_MS:
        raise Failed("this ticket would last for more than ten years")
    return terms
