"""Lets old updates expire, as `keep_rounds` allows. Models stay, so retraining can always go back to a clean one.

The expiry is recorded first and the files are deleted afterwards, so an auditor never meets a gap with no explanation.
"""

from chaincode.state import LedgerState
from fl_core.ledger.contract_api import Call, Refused
from fl_core.messages.generated import records_pb2 as pb


def may_expire_through(state: LedgerState) -> int:
    """Returns the last round whose updates may be gone. None expires while an erasure may be drawing on them."""
    head, keep, open_round = state.head, state.federation.rules.keep_rounds, state.open_round
    if not keep or head.replay or (open_round and open_round.corrects):
        return head.expired_through
    last_ended = head.last_round - 1 if head.round_open else head.last_round
    return max(last_ended - keep, head.expired_through)


def expire(state: LedgerState, call: Call, through: pb.RoundNumber) -> None:
    if not state.head.expired_through < through.round <= may_expire_through(state):
        raise Refused(f"the rules do not let the updates of round {through.round} expire now")
    state.head.expired_through = through.round
    state.save_head()


def is_expired_update(state: LedgerState, file: pb.FileRecord) -> bool:
    return bool(file.participant) and file.round <= state.head.expired_through
