"""Decides how hard a leaver marks under its round's rule, and when it stops.

A plain mean lets any update through, so there the mark is boosted. The other rules let through a little of an update,
or none, so there the mark is trained for just the step that will reach the model. docs/robust-marking.md has the
measurements.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from chaincode.aggregation.rules import RULES, fedavg
from chaincode.watermark.hypothesis_test import GAP_TAKEN
from fl_core.messages.generated import records_pb2 as pb

# Well above the 0.6 that a finding of "removed" needs, since a mark fades from the round it is made.
TARGET_GAP = Fraction(8, 10)
_PATIENCE = 8  # turns, after which a mark that is slow to grow settles for less

# A round's weights are known only afterwards, and to overshoot costs more accuracy than to fall short.
_CAUTION = 0.9

# Lengths, in those of the node's ordinary update.
_REACH = 2  # the most that a mark may move the model
_GROWTH = 0.5  # an update's length goes with about this power of the number of examples
_FIRST_ALONE, _FIRST_AMONG_OTHERS = 0.4, 1.0  # of a mark, where Krum keeps one update and where it keeps several
_LONGER, _SHORTER = 1.1, 0.7  # after being chosen and after being passed over, which settles at four turns in five
_SATURATING = 4  # puts most of a mark's weights beyond the other sites', where they pull a median as far as it goes
_PULL = 1.5  # how far that is, times the number of updates

# How much of the ordinary update to keep, so as to lie amid the others': where the sites differ, and where they agree.
_CENTRES = (0.25, 0.7)


@dataclass(frozen=True)
class UpdateSizes:
    """Sizes one marking update: `ordinary` × the ordinary update + `gain` × a change trained within `reach`."""

    ordinary: float
    gain: float
    reach: float
    longest: float  # for the sum
    ahead: float = 0  # how much of the ordinary update the next model is sure to hold, if it holds the mark


@dataclass(frozen=True)
class Pace:
    """Holds what a leaver knows of its round's rule, and sizes each marking update from that."""

    share: float  # the node's fraction of a round's step
    limit: int  # how many times an ordinary update's length the federation allows a marking update to be
    rule: int = fedavg.RULE.number
    clip_norm: float = 0
    passed_over: Sequence[bool] = ()  # in each earlier marking turn
    updates: int = 0  # how many a round has, if that is known

    @property
    def gain(self) -> float:
        """Returns the factor by which a change outlasts a plain mean."""
        return _CAUTION / self.share if self.share else self.limit

    def sizes(self, length: float) -> UpdateSizes:
        """Returns the sizes for a turn whose ordinary update has this length."""
        rule, clip = RULES[self.rule], self.clip_norm or math.inf
        longest = min(self.limit * length, clip)
        if rule.is_mean and longest < clip:
            # A small site takes few steps and has little weight. It may move the model as far as an average site may.
            smallness = min(max(1, 1 / (self.share * self.updates)), self.limit) if self.share and self.updates else 1
            usual = length * smallness**_GROWTH
            return UpdateSizes(1, self.gain, _REACH * usual, min(self.limit * smallness * usual, clip))
        usual, centre, ahead = min(length, clip), _CENTRES[0], 0.0
        if rule.is_mean:
            sent, gain = longest, self.gain
        elif rule.choose:
            scale, centre = _adapt_to_krum(self.passed_over)
            sent, gain = scale * (_FIRST_ALONE if self.share == 1 else _FIRST_AMONG_OTHERS) * length, 1 / self.share
            ahead = self.share
        else:
            times = min(_SATURATING, longest / usual) if usual else 1
            sent, gain = times * usual, max(1, times / (_PULL * self.share))
        if length > clip:
            centre *= clip / length
        return UpdateSizes(centre, gain, min(min(sent, longest) / gain, _REACH * length), longest, ahead * centre)


def share_in(round_: pb.Round, update: pb.Update) -> float:
    """Returns an update's share of a closed round's step, or the share it would have had if passed over."""
    return update.weight / round_.total_weight if RULES[round_.aggregation].is_mean else 1 / round_.used


def gap_wanted(round_: pb.Round, turns: int) -> Fraction:
    """Returns the gap at which the leaver stops marking.

    A slow mark settles for less. Under Krum a mark is quick to grow and as quick to fade, so it never does.
    """
    rule = RULES[round_.aggregation]
    slow = not rule.keeps_one and (not rule.is_mean or round_.robustness.clip_norm > 0)
    return GAP_TAKEN if slow and turns >= _PATIENCE else TARGET_GAP


def _adapt_to_krum(passed_over: Sequence[bool]) -> tuple[float, float]:
    """Scales the mark up after Krum selects it and down after Krum rejects it.

    Returns (scale, share of the ordinary update). At every second rejection in a row the share changes instead.
    """
    scale, changes, misses = 1.0, 0, 0
    for missed in passed_over:
        misses = misses + 1 if missed else 0
        if missed and misses % 2 == 0:
            changes += 1
        else:
            scale *= _SHORTER if missed else _LONGER
    return scale, _CENTRES[changes % 2]
