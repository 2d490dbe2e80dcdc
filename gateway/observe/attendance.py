"""Says which sites a round still waits for, and which keep being left out."""

from chaincode.rounds.lifecycle import has_ended, is_selected, may_be_selected
from chaincode.state import LedgerState, statement_of
from fl_core.messages.generated import records_pb2 as pb

SEVERAL = 3
_ROUNDS_BACK = 30
_CUT_SHORT = (pb.Round.ERASURE, pb.Round.REVOCATION, pb.Round.ROLLBACK)


def missing(state: LedgerState) -> list[bytes]:
    """Returns the sites that were selected for the open round, and have sent no update."""
    round_ = state.open_round
    if round_ is None or round_.status != pb.Round.OPEN:
        return []
    return [who for who in round_.selected if not state.updates.get(round_.number, who)]


def left_out(state: LedgerState) -> dict[bytes, int]:
    """Returns each site that is in none of the last several rounds that selected it, and how many those are.

    Rounds that were cut short do not count, nor does being passed over by a robust rule.
    """
    last = state.head.last_round
    recent = [state.rounds[number] for number in range(last, max(last - _ROUNDS_BACK, 0), -1)]
    counted = [r for r in recent if has_ended(r) and r.abandoned not in _CUT_SHORT]
    streaks = {
        participant.id: _streak(state, counted, participant.id)
        for participant in state.participants.all()
        if may_be_selected(participant)
    }
    return {who: streak for who, streak in streaks.items() if streak >= SEVERAL}


def _streak(state: LedgerState, newest_first: list[pb.Round], who: bytes) -> int:
    streak = 0
    for round_ in newest_first:
        if is_selected(round_, who):
            update = state.updates.get(round_.number, who)
            unusable = (each.update for each in round_.left_out if each.reason != pb.LeftOut.PASSED_OVER)
            if update and statement_of(update).update not in unusable:
                break
            streak += 1
    return streak
