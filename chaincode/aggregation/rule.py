"""The interface of an aggregation rule. docs/aggregation.md says how to add one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # NumPy is slow to load, so a rule imports it only where it computes
    import numpy as np

    from chaincode.aggregation.engine.step import Rows

# Below this, a whole weight times a float32 is exact in float64.
MAX_WEIGHT = 2**29


@dataclass(frozen=True)
class Rule:
    """Says how a round's updates become one step. Without `choose` and `combine`, that is the mean of them all."""

    name: str  # in federation.yaml
    number: Any  # on the ledger. Its arithmetic never changes: new behaviour takes a new number.
    settings: tuple[str, ...] = ()  # the keys of federation.yaml that it has a use for
    is_mean: bool = False  # each update has a known share of the step, by the examples that it claims
    keeps_one: bool = False  # the step is one site's update, whole
    # From the dot products of three or more updates, the outliers and `keep`, to the places of the updates to use.
    choose: "Callable[[np.ndarray, int, int], Sequence[int]] | None" = None
    # From one stripe of every update and the outliers, to that stripe of the step in float64. It must read all rows.
    combine: "Callable[[Rows, int], np.ndarray] | None" = None
