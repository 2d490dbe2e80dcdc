"""The trimmed mean of each weight (Yin et al., 2018).

Sorting only compares, so its result does not depend on how it is done. Zeros of either sign may change places, but a
sum that starts from +0 is the same either way.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

from chaincode.aggregation.rule import Rule

if TYPE_CHECKING:
    import numpy as np

    from chaincode.aggregation.engine.step import Rows

# Up to this many updates, comparing whole rows is quicker than sorting each weight's few values.
MAX_NETWORK = 64
_CACHED_VALUES = 1 << 20


def trimmed_mean(rows: "Rows", cut: int) -> "np.ndarray":
    """Returns each weight's mean after dropping `cut` values from each end, which must leave some."""
    import numpy as np

    from chaincode.aggregation.engine.step import mean

    table, length, step = rows.table(), rows.length, np.zeros(rows.length)
    if not rows.count:
        return step
    width = math.ceil(length / math.ceil(table.size / _CACHED_VALUES))
    for start in range(0, length, width):
        ranked = _ranked(table[:, start : start + width])[cut : rows.count - cut]
        step[start : start + width] = mean(((1.0, values) for values in ranked), len(ranked[0]))
    return step


def _ranked(table: "np.ndarray") -> Sequence["np.ndarray"]:
    """Sorts each column, and returns the rows from lowest to highest. Overwrites the table."""
    import numpy as np

    if len(table) > MAX_NETWORK:
        columns = np.ascontiguousarray(table.T)
        columns.sort()
        return list(columns.T)
    rows, spare = list(table), np.empty_like(table[0])
    for low, high in _network(len(rows)):
        np.minimum(rows[low], rows[high], out=spare)
        np.maximum(rows[low], rows[high], out=rows[high])
        rows[low], spare = spare, rows[low]
    return rows


@cache
def _network(count: int) -> list[tuple[int, int]]:
    return list(_merge_exchange(count))


def _merge_exchange(count: int) -> Iterator[tuple[int, int]]:
    """Yields the comparisons of Batcher's sorting network, as in Knuth's Algorithm 5.2.2M."""
    strides = [1 << power for power in reversed(range((count - 1).bit_length()))]
    for stride in strides:
        yield from ((low, low + stride) for low in range(count - stride) if not low & stride)
        for distance in (wider - stride for wider in strides if wider > stride):
            yield from ((low, low + distance) for low in range(count - distance) if low & stride)


RULE = Rule("trimmed_mean", 2, settings=("outliers",), combine=trimmed_mean)
