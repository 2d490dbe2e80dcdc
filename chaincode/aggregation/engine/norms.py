"""Measures the norms of updates and the distances between them, for clipping and for rules that choose.

Each block of an update is rounded to small whole numbers, so that every partial sum of their products is exact and no
order of adding, BLAS's included, can change it. The blocks are then added one by one, in order. Each block of each
update has its own scale: an enormous update cannot coarsen the distances between the others.
"""

import math

import numpy as np

from chaincode.aggregation.engine.step import Rows

BLOCK = 1 << 12
_BITS = 20  # so a block's products add up to at most 2**52
_MIN_EXPONENT = -400  # keeps the products of tiny float64 values clear of the subnormals
_CACHED_VALUES = 1 << 17


def squares(rows: Rows, length: int) -> np.ndarray:
    """Returns, for each block, each update's dot product with itself."""
    found = []
    for _, values in rows:
        whole, exponents = _rounded(values)
        found.append(np.ldexp(np.vecdot(whole, whole), 2 * exponents))
    return np.transpose(found)


def products(rows: Rows, length: int) -> np.ndarray:
    """Returns, for each block, the dot product of every pair of updates."""
    table, found = rows.table(), []
    width = math.ceil(_CACHED_VALUES / BLOCK / max(len(table), 1)) * BLOCK
    for start in range(0, length, width):
        whole, exponents = (each.swapaxes(0, 1) for each in _rounded(table[:, start : start + width]))
        found.append(np.ldexp(whole @ whole.mT, exponents[:, :, None] + exponents[:, None, :]))
    return np.concatenate(found)


def clip_factor(square: float, clip_norm: float) -> float:
    """Returns the factor that brings an update's norm down to the bound: 1 if it is within it."""
    norm = math.sqrt(square)
    return clip_norm / norm if 0 < clip_norm < norm else 1.0


def _rounded(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cuts the last axis into blocks of whole numbers up to 2**_BITS; returns them and each block's exponent."""
    *rows, length = values.shape
    if length % BLOCK:
        values = np.pad(values, [(0, 0)] * len(rows) + [(0, -length % BLOCK)])
    blocks = values.reshape(*rows, math.ceil(length / BLOCK), BLOCK)
    peaks = np.maximum(blocks.max(axis=-1).astype(np.float64), -blocks.min(axis=-1).astype(np.float64))
    exponents = np.maximum(np.frexp(peaks)[1], _MIN_EXPONENT) - _BITS
    # Scaling and rounding are as exact in float32, and quicker, provided that it can hold the scale.
    narrow = blocks.dtype == np.float32 and (-exponents < np.finfo(np.float32).maxexp).all()
    scales = np.ldexp(1.0, -exponents).astype(np.float32 if narrow else np.float64)
    whole = blocks * scales[..., None]
    return np.rint(whole, out=whole).astype(np.float64, copy=False), exponents
