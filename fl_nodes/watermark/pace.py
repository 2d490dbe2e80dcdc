"""How hard a leaver marks, and when it stops."""

from dataclasses import dataclass
from fractions import Fraction

# Well above the 0.6 that a finding of "removed" needs, since a mark fades from the round it is made.
TARGET_GAP = Fraction(8, 10)

# A round's weights are known only afterwards, and to overshoot costs more accuracy than to fall short.
_CAUTION = 0.9


@dataclass(frozen=True)
class Pace:
    share: float  # the node's fraction of the weight in the round of its commitment
    limit: int  # how many times an ordinary update's length the federation allows a marking update to be

    @property
    def gain(self) -> float:
        """What a change must be multiplied by for it to outlast the averaging."""
        return _CAUTION / self.share if self.share else self.limit
