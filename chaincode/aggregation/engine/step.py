"""Sums updates into one step, and adds a step to a model.

Only single IEEE 754 operations in a stated order are used, one NumPy call each: no BLAS and no floating-point
reduction, whose order would depend on the processor. Each weight's result depends on no other weight.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from fl_core.tensors.layout import TensorSpec
from fl_core.tensors.tensor_file import FLOAT_DTYPES

# Sums are taken this much smaller, by a power of two, so that the largest float64 updates cannot overflow.
_SCALE = 2.0**-64

Weighted = Iterable[tuple[float, np.ndarray]]


@dataclass(frozen=True)
class Rows:
    """Gives one stripe of each update, in digest order. The values are finite, and can be read only once."""

    count: int
    length: int
    dtype: np.dtype
    fill: Callable[[Iterable[np.ndarray]], Iterator[tuple[float, np.ndarray]]]

    def __iter__(self) -> Iterator[tuple[float, np.ndarray]]:
        """Yields each row with its weight. Each row's values are overwritten by the next row's."""
        return self.fill([np.empty(self.length, self.dtype)] * self.count)

    def table(self) -> np.ndarray:
        """Returns all the rows side by side, without their weights."""
        # Rows that are a power of two apart would compete for the same lines of the cache.
        table = np.empty((self.count, self.length + 16), self.dtype)[:, : self.length]
        return table[: sum(1 for _ in self.fill(table))]


# From the rows, of which there may be none, and their length, to that stretch of the step in float64.
Step = Callable[[Rows, int], np.ndarray]


def mean(rows: Weighted, length: int) -> np.ndarray:
    total, weight = _scaled_sum(rows, length)
    return np.divide(total, (weight or 1.0) * _SCALE, out=total)


def weighted_sum(rows: Weighted, length: int) -> np.ndarray:
    total, _ = _scaled_sum(rows, length)
    return np.divide(total, _SCALE, out=total)


def shrink(values: np.ndarray, factor: float) -> None:
    """Clips part of an update, in place."""
    shrunk = np.multiply(values, factor, dtype=np.float64)
    values[:] = shrunk if values.dtype.kind == "f" else np.rint(shrunk)


def take_step(values: np.ndarray, step: np.ndarray, spec: TensorSpec) -> None:
    """Adds `step` to part of a flattened tensor, in place and within the range of its type."""
    if spec.dtype in FLOAT_DTYPES:
        _step_floats(values, step, spec)
    else:
        _step_integers(values, np.rint(step), spec)


def _scaled_sum(rows: Weighted, length: int) -> tuple[np.ndarray, float]:
    total, term, total_weight = np.zeros(length), np.empty(length), 0.0
    for weight, values in rows:
        term[:] = values  # quicker than converting inside the multiplication
        term *= weight * _SCALE
        total += term
        total_weight += weight
    return total, total_weight


def _step_floats(values: np.ndarray, step: np.ndarray, spec: TensorSpec) -> None:
    largest = float(ml_dtypes.finfo(values.dtype).max)
    moved = values + step
    moved[np.isnan(moved)] = 0  # only from a base that was not finite
    np.clip(moved, 0 if spec.role == "variance" else -largest, largest, out=moved)
    # Libraries differ on whether they round to 16 bits once or by way of float32, so the way is fixed here.
    values[:] = moved if spec.dtype == "F64" else moved.astype(np.float32)
    values[values == 0] = 0  # -0 becomes +0


def _step_integers(values: np.ndarray, step: np.ndarray, spec: TensorSpec) -> None:
    low, high = (0, 1) if spec.dtype == "BOOL" else (np.iinfo(values.dtype).min, np.iinfo(values.dtype).max)
    low = 0 if spec.role == "variance" else low
    before = values.astype(np.float64)
    # float64 drops the low bits of large integers, so those few are added as Python's integers.
    large = np.flatnonzero(np.maximum(np.abs(before), np.abs(step)) >= 2.0**52)
    exact = [min(max(int(values[at]) + int(step[at]), low), high) for at in large]
    values[:] = np.clip(before + step, float(low), float(high))
    values[large] = np.array(exact, values.dtype)
