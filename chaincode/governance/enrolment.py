"""Enrolment: a pseudonymous key joins by spending an invite that two organisations signed."""

from collections.abc import Sequence
from typing import TypeVar

from chaincode.governance import pseudonyms
from chaincode.state import LedgerState
from fl_core.base.clock import stamp
from fl_core.ledger.contract_api import Call, Refused
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.audit_pb2 import UpdateAccess
from fl_core.messages.signing import decode, pseudonym, verify

Terms = TypeVar("Terms", pb.Ticket, UpdateAccess)


def signed_terms(charter: pb.Charter, approvals: Sequence[pb.Approval], kind: type[Terms]) -> list[Terms]:
    """Verifies that each approval is by a different organisation of the charter, and returns what each one signed."""
    keys = {organisation.name: organisation.key for organisation in charter.organisations}
    signers = {approval.organisation for approval in approvals}
    if len(signers) < len(approvals):
        raise Refused("an invite needs the signatures of two organisations, each once")
    if not signers <= keys.keys():
        raise Refused("that organisation is not in this federation")
    return [verify(kind, approval.ticket, keys[approval.organisation]) for approval in approvals]


def check_enrolment(state: LedgerState, enrolment: pb.Enrolment, time_ms: int) -> pb.Claim:
    """Verifies an enrolment and returns its claim. One that is already recorded passes, so a node may repeat it."""
    claim = decode(pb.Claim, enrolment.by_invite.body)
    state.require_ours(claim.federation)
    verify(pb.Claim, enrolment.by_invite, claim.invite_key)
    if verify(pb.Claim, enrolment.by_participant, claim.participant_key) != claim:
        raise Refused("the invite and the participant signed different claims")
    spent = state.claims.get(claim.invite_key)
    if spent and spent != claim:
        raise Refused("this invite has been used; each site needs one of its own")
    if len(enrolment.approvals) < 2:
        raise Refused("an invite needs the signatures of two organisations")
    predecessor = _predecessor_in(enrolment)
    for ticket in signed_terms(state.federation.charter, enrolment.approvals, pb.Ticket):
        if (ticket.federation, ticket.invite_key, ticket.predecessor) != (
            claim.federation,
            claim.invite_key,
            predecessor,
        ):
            raise Refused("an organisation signed a different invite")
        if not spent and time_ms > ticket.expires_ms:
            raise Refused(f"this invite expired on {stamp(ticket.expires_ms)}; ask for a new one")
    if not spent and state.participants.get(pseudonym(claim.participant_key)):
        raise Refused("this key is already enrolled")
    if not spent and predecessor:
        pseudonyms.check_predecessor(state, predecessor)
    return claim


def _predecessor_in(enrolment: pb.Enrolment) -> bytes:
    return decode(pb.Ticket, enrolment.approvals[0].ticket.body).predecessor


def enrol(state: LedgerState, call: Call, batch: pb.Enrolments) -> None:
    claims = [decode(pb.Claim, enrolment.by_invite.body) for enrolment in batch.enrolments]
    state.claims.many([(claim.invite_key,) for claim in claims])
    state.participants.many([(pseudonym(claim.participant_key),) for claim in claims])
    for enrolment in batch.enrolments:
        claim = check_enrolment(state, enrolment, call.time_ms)
        if not state.claims.get(claim.invite_key):
            who = pseudonym(claim.participant_key)
            state.claims.put(claim, claim.invite_key)
            participant = pb.Participant(id=who, key=claim.participant_key, enrolled_ms=call.time_ms)
            if predecessor := _predecessor_in(enrolment):
                pseudonyms.succeed(state, call, predecessor, participant)
            state.participants.put(participant, who)
            state.head.enrolled += 1
    state.save_head()
