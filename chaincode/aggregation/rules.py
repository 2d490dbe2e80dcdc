"""How updates combine into one step, and how a step moves a model.

Only single IEEE 754 operations in a stated order are used, one NumPy call each: no BLAS and no floating-point
reduction, whose order would depend on the processor. Each weight's result depends on no other weight.
"""

from collections.abc import Callable, Iterable

import ml_dtypes
import numpy as np

from wire.layout import TensorSpec
from wire.tensors import FLOAT_DTYPES

# Below this, a whole weight times a float32 is exact in float64.
MAX_WEIGHT = 2**29

# Sums are taken this much smaller, by a power of two, so that the largest float64 updates cannot overflow.
_SCALE = 2.0**-64

# One stretch of each update, in digest order, with its weight. The values are finite, and are overwritten
# by the next row's.
Rows = Iterable[tuple[float, np.ndarray]]

# From the rows, of which there may be none, and their length, to that stretch of the step in float64.
Rule = Callable[[Rows, int], np.ndarray]


def fedavg(rows: Rows, length: int) -> np.ndarray:
    total, weight = _scaled_sum(rows, length)
    return np.divide(total, (weight or 1.0) * _SCALE, out=total)


RULES: dict[str, Rule] = {"fedavg": fedavg}


def weighted_sum(rows: Rows, length: int) -> np.ndarray:
    total, _ = _scaled_sum(rows, length)
    return np.divide(total, _SCALE, out=total)


def take_step(values: np.ndarray, step: np.ndarray, spec: TensorSpec) -> None:
    """Adds `step` to part of a flattened tensor, in place and within the range of its type."""
    if spec.dtype in FLOAT_DTYPES:
        _step_floats(values, step, spec)
    else:
        _step_integers(values, np.rint(step), spec)


def _scaled_sum(rows: Rows, length: int) -> tuple[np.ndarray, float]:
    total, term, total_weight = np.zeros(length), np.empty(length), 0.0
    for weight, values in rows:
        np.multiply(values, weight * _SCALE, out=term, dtype=np.float64)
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
