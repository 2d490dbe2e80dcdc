"""Revoking a participant. As with letting one in it takes two organisations, so none can pick the rounds' sites.

A revoked participant is no longer selected. Its past updates stay in the model, and it may still ask for erasure.
"""

from chaincode import rounds
from chaincode.records import Records
from ledger.contract import Call, Refused
from wire import records_pb2 as pb

ORGANISATIONS_NEEDED = 2


def revoke(records: Records, call: Call, revocation: pb.Revocation) -> None:
    if len(revocation.participant) != 16:
        raise Refused("a participant is 16 bytes")
    participant = records.participants[revocation.participant]
    if participant.departed or participant.revoked_ms:
        raise Refused("this participant has already left or been revoked")
    motion = records.motions.get(participant.id) or pb.Motion(participant=participant.id)
    if call.caller.organisation not in motion.organisations:
        motion.organisations.append(call.caller.organisation)
    records.motions.put(motion, participant.id)
    if len(motion.organisations) >= ORGANISATIONS_NEEDED:
        rounds.withdraw(records, call, participant.id, pb.Round.REVOCATION)
        participant.revoked_ms = call.time_ms
        records.participants.put(participant, participant.id)
        records.head.enrolled -= 1
        records.save_head()
