"""Enrolment: a pseudonymous key joins by spending an invite that two organisations signed."""

from chaincode.records import Records
from ledger.contract import Call, Refused
from wire import records_pb2 as pb
from wire.clock import stamp
from wire.signing import decode, pseudonym, verify


def check_enrolment(records: Records, enrolment: pb.Enrolment, time_ms: int) -> pb.Claim:
    """Verifies an enrolment and returns its claim. One that is already recorded passes, so a node may repeat it."""
    claim = decode(pb.Claim, enrolment.by_invite.body)
    records.require_ours(claim.federation)
    verify(pb.Claim, enrolment.by_invite, claim.invite_key)
    if verify(pb.Claim, enrolment.by_participant, claim.participant_key) != claim:
        raise Refused("the invite and the participant signed different claims")
    spent = records.claims.get(claim.invite_key)
    if spent and spent != claim:
        raise Refused("this invite has been used; each site needs one of its own")
    signers = [approval.organisation for approval in enrolment.approvals]
    if len(signers) < 2 or len(set(signers)) < len(signers):
        raise Refused("an invite needs the signatures of two organisations")
    for approval in enrolment.approvals:
        ticket = verify(pb.Ticket, approval.ticket, records.organisation_key(approval.organisation))
        if (ticket.federation, ticket.invite_key) != (claim.federation, claim.invite_key):
            raise Refused("an organisation signed a different invite")
        if not spent and time_ms > ticket.expires_ms:
            raise Refused(f"this invite expired on {stamp(ticket.expires_ms)}; ask for a new one")
    if not spent and records.participants.get(pseudonym(claim.participant_key)):
        raise Refused("this key is already enrolled")
    return claim


def enrol(records: Records, call: Call, batch: pb.Enrolments) -> None:
    claims = [decode(pb.Claim, enrolment.by_invite.body) for enrolment in batch.enrolments]
    records.claims.many([(claim.invite_key,) for claim in claims])
    records.participants.many([(pseudonym(claim.participant_key),) for claim in claims])
    for enrolment in batch.enrolments:
        claim = check_enrolment(records, enrolment, call.time_ms)
        if not records.claims.get(claim.invite_key):
            who = pseudonym(claim.participant_key)
            records.claims.put(claim, claim.invite_key)
            records.participants.put(pb.Participant(id=who, key=claim.participant_key, enrolled_ms=call.time_ms), who)
            records.head.enrolled += 1
    records.save_head()
