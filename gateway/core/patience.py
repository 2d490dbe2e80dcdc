"""Keeps a round open past its deadline for a selected site that says that it is still training.

The contract lets a round end at its deadline, but does not make it. So this needs nobody's endorsement.
"""

import time

from chaincode.rounds.lifecycle import is_selected
from chaincode.state import LedgerState
from fl_core.messages.generated import records_pb2 as pb

USUAL_BOUND = 100  # times round_seconds
_SILENCE_S = 10  # a training node calls every few seconds


def longest_ms(rules: pb.Rules) -> int:
    return 1000 * (rules.max_round_seconds or USUAL_BOUND * rules.round_seconds)


class Patience:
    """Knows which sites are training for the open round."""

    def __init__(self) -> None:
        self._heard: dict[bytes, tuple[int, float]] = {}  # each site's round, and when it last said so
        self._listening_since = -float("inf")

    def begin_listening(self) -> None:
        """Gives the sites time to be heard from again, after the gateway's restart."""
        self._listening_since = time.monotonic()

    def hear(self, participant: bytes, round_: int) -> None:
        self._heard[participant] = round_, time.monotonic()

    def time_for(self, state: LedgerState, time_ms: int) -> int:
        """Returns the time by which to judge the open round: one before its deadline, while it should wait."""
        round_ = state.open_round
        if round_ is None or round_.status != pb.Round.OPEN or time_ms < round_.deadline_ms:
            return time_ms
        if time_ms >= round_.opened_ms + longest_ms(state.federation.rules):
            return time_ms
        lately = time.monotonic() - _SILENCE_S
        training = (who for who, heard in self._heard.copy().items() if heard[0] == round_.number and heard[1] > lately)
        awaited = any(is_selected(round_, who) and not state.updates.get(round_.number, who) for who in training)
        just_restarted = self._listening_since > lately and round_.opened_ms < self._began_ms(time_ms)
        return round_.deadline_ms - 1 if awaited or just_restarted else time_ms

    def _began_ms(self, time_ms: int) -> float:
        return time_ms - 1000 * (time.monotonic() - self._listening_since)
