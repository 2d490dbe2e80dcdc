"""Revoking a participant. As with letting one in it takes two organisations, so none can pick the rounds' sites.

A revoked participant is no longer selected. Its past updates stay in the model, and it may still ask for erasure.
"""

from chaincode.rounds import lifecycle
from chaincode.state import LedgerState
from fl_core.ledger.contract_api import Call, Refused
from fl_core.messages.generated import records_pb2 as pb

ORGANISATIONS_NEEDED = 2


def revoke(state: LedgerState, call: Call, revocation: pb.Revocation) -> None:
    if len(revocation.participant) != 16:
        raise Refused("a participant is 16 bytes")
    participant = state.participants[revocation.participant]
    if participant.departed or participant.revoked_ms:
        raise Refused("this participant has already left or been revoked")
    motion = state.motions.get(participant.id) or pb.Motion(participant=participant.id)
    if call.caller.organisation not in motion.organisations:
        motion.organisations.append(call.caller.organisation)
    state.motions.put(motion, participant.id)
    if len(motion.organisations) >= ORGANISATIONS_NEEDED:
        bar(state, call, participant)


def bar(state: LedgerState, call: Call, participant: pb.Participant) -> None:
    """Revokes a participant whom enough organisations have agreed on."""
    lifecycle.withdraw(state, call, participant.id, pb.Round.REVOCATION)
    participant.revoked_ms = call.time_ms
    state.participants.put(participant, participant.id)
    state.head.enrolled -= 1
    state.save_head()
