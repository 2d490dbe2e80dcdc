"""Decides when training should pause, because more rounds would only do harm. Erasures go on meanwhile.

It goes by the figures that sites sign, which are their own word. So it takes a majority of a round's sites to pause it.
"""

import math
from itertools import islice
from statistics import median_high, median_low
from typing import NamedTuple

from chaincode.erasure.lineage import ORDINARY
from chaincode.state import LedgerState, statement_of
from fl_core.messages.generated import records_pb2 as pb

FAILURES_IN_A_ROW = 3
_BAD_IN_A_ROW = 2
_ROUNDS_COMPARED = 12
_ACCURACY_FALL = 0.25
_LOSS_RISE = 2  # together with that fall
_LOSS_EXPLOSION = 100  # by itself; a loss below 1 counts as 1


class Figures(NamedTuple):
    """How a round's middle site did in its training."""

    round: pb.Round
    loss: float | None  # None unless most of the sites gave one
    accuracy: float | None


def reason_to_pause(state: LedgerState, accepted_through: int) -> str:
    """Says why no further round should open, or nothing. Rounds up to `accepted_through` are not held against it."""
    since = max(accepted_through, state.head.rolled_back_after)
    if failures(state, since) >= FAILURES_IN_A_ROW:
        return (
            f"the last {FAILURES_IN_A_ROW} rounds had no usable update, as when training gives numbers that are not "
            "finite. Once the sites are mended, run `fl-gateway resume`; or go back with `fl-org rollback`"
        )
    recent = recent_figures(state, since)
    latest, earlier = recent[:_BAD_IN_A_ROW], recent[_BAD_IN_A_ROW:]
    best = _best(earlier)
    if best is None or not all(_is_far_worse(figures, best) for figures in latest):
        return ""
    good = next(each for each in earlier if not _is_far_worse(each, best))
    accuracy = ""
    if best.accuracy is not None and latest[0].accuracy is not None:
        accuracy = f", and their accuracy from {best.accuracy:.0%} to {latest[0].accuracy:.0%}"
    return (
        f"the model has diverged: the sites' loss went from {best.loss:.3g} to {latest[0].loss:.3g}{accuracy}. "
        f"`fl-org rollback --to-round {good.round.base_round}` goes back to the last model that they did well on, and "
        "`fl-gateway resume` carries on as it is"
    )


def might_pause_next(state: LedgerState, accepted_through: int) -> bool:
    """Says whether the sealed round could call for a pause, so that the next should not open as it closes."""
    since = max(accepted_through, state.head.rolled_back_after)
    recent = recent_figures(state, since)
    best = _best(recent[1:])
    return failures(state, since) > 0 or (best is not None and _is_far_worse(recent[0], best))


def failures(state: LedgerState, since: int) -> int:
    """Counts the latest rounds that ended for want of a usable update."""
    last = state.head.last_round - 1 if state.head.round_open else state.head.last_round
    numbers = range(last, since, -1)[:FAILURES_IN_A_ROW]
    failed = [state.rounds[number].abandoned == pb.Round.NO_USABLE_UPDATE for number in numbers]
    return [*failed, False].index(False)


def recent_figures(state: LedgerState, since: int) -> list[Figures]:
    """Returns those of the current line's last rounds, newest first, back to the last erasure or rollback."""
    rounds: list[pb.Round] = []
    round_ = state.rounds[state.head.model_round]
    while round_.number > since and round_.purpose in ORDINARY and len(rounds) < _ROUNDS_COMPARED:
        rounds.append(round_)
        between = (state.rounds[number] for number in range(round_.base_round + 1, round_.number))
        if any(each.status == pb.Round.CLOSED for each in between):
            break  # the sites that trained before are not those that train now
        round_ = state.rounds[round_.base_round]
    return [_figures(state, each) for each in rounds]


def _figures(state: LedgerState, round_: pb.Round) -> Figures:
    statements = list(map(statement_of, islice(state.updates.all(round_.number), 101)))
    # A site with no figure counts as doing well, so that it still takes a majority to pause.
    loss = median_low(-math.inf if each.no_loss else each.loss_milli / 1e3 for each in statements)
    accuracy = median_high(math.inf if each.no_accuracy else each.accuracy_ppm / 1e6 for each in statements)
    return Figures(round_, loss if math.isfinite(loss) else None, accuracy if math.isfinite(accuracy) else None)


def _best(rounds: list[Figures]) -> Figures | None:
    return min((each for each in rounds if each.loss is not None), key=lambda each: each.loss or 0, default=None)


def _is_far_worse(figures: Figures, best: Figures) -> bool:
    if figures.loss is None or best.loss is None:
        return False
    if figures.loss > _LOSS_EXPLOSION * max(best.loss, 1):
        return True
    if figures.accuracy is None or best.accuracy is None:
        return False
    return figures.accuracy <= best.accuracy - _ACCURACY_FALL and figures.loss > _LOSS_RISE * best.loss
