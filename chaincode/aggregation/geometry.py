"""The lengths of updates and the distances between them, which decide clipping and Krum (Blanchard et al., 2017).

Each block of an update is rounded to small whole numbers, so that every partial sum of their products is exact
and no order of adding can change it. The blocks are then added one by one, in order. Each block of each update
has its own scale: an enormous update cannot coarsen the distances between the others.
"""

import math
from collections.abc import Iterator

import numpy as np

from chaincode.aggregation.rules import Rows

BLOCK = 1 << 12
_BITS = 20  # so a block's products add up to at most 2**52
_MIN_EXPONENT = -400  # keeps the products of tiny float64 values clear of the subnormals


def squares(rows: Rows, length: int) -> np.ndarray:
    """For each block, each update's product with itself."""
    found = []
    for _, values in rows:
        whole, exponents = _rounded(np.pad(values, (0, -length % BLOCK)).reshape(-1, BLOCK))
        found.append(np.ldexp(np.einsum("ik,ik->i", whole, whole), 2 * exponents))
    return np.transpose(found)


def products(rows: Rows, length: int) -> np.ndarray:
    """For each block, each update's product with itself and with each later one. The rest are zero."""
    table = rows.table()
    found = np.zeros((math.ceil(length / BLOCK), len(table), len(table)))
    for pairs, block in zip(found, _blocks(table), strict=True):
        whole, exponents = _rounded(block)
        for row, values in enumerate(whole):
            np.einsum("ik,k->i", whole[row:], values, out=pairs[row, row:])
        np.ldexp(pairs, np.add.outer(exponents, exponents), out=pairs)
    return found


def clip_factor(square: float, clip_norm: float) -> float:
    """What brings an update down to the bound. One that is within it, such as all zeros, is left alone."""
    norm = math.sqrt(square)
    return clip_norm / norm if 0 < clip_norm < norm else 1.0


def krum_order(pairs: np.ndarray, outliers: int) -> list[int]:
    """Places in `pairs`, the summed `products`, from the best score to the worst. A tie goes to the earlier."""
    own = pairs.diagonal()
    with np.errstate(all="ignore"):  # float64 updates can be infinitely far apart
        distances = np.add.outer(own, own) - 2 * (np.triu(pairs, 1) + np.triu(pairs, 1).T)
        distances[np.isnan(distances)] = np.inf
        np.fill_diagonal(distances, np.inf)
        # With fewer neighbours than there are outliers, those could vouch for each other alone.
        neighbours = max(len(own) - outliers - 2, outliers)
        scores = np.zeros(len(own))
        for nearest in np.sort(np.maximum(distances, 0)).T[:neighbours]:
            scores += nearest
    return [int(place) for place in np.argsort(scores, kind="stable")]


def _blocks(table: np.ndarray) -> Iterator[np.ndarray]:
    return (table[:, start : start + BLOCK] for start in range(0, table.shape[1], BLOCK))


def _rounded(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row as whole numbers of at most 2**_BITS, and the power of two that is its unit."""
    peaks = np.maximum(blocks.max(axis=1).astype(np.float64), -blocks.min(axis=1).astype(np.float64))
    exponents = np.maximum(np.frexp(peaks)[1], _MIN_EXPONENT) - _BITS
    whole = blocks.astype(np.float64)
    whole *= np.ldexp(1.0, -exponents)[:, None]
    return np.rint(whole, out=whole), exponents
