"""Computes FedEraser's calibration: the mean of new updates, each tensor scaled to its norm in a stored update.

Norms are exact, and the rest is single IEEE 754 operations in digest order, so every endorser gets the same bytes.
Memory is about five models, however many updates there are.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from chaincode.aggregation.combine import Aggregate, derive_salt, publish_if
from chaincode.aggregation.engine import norms
from chaincode.aggregation.engine.step import Rows, take_step
from chaincode.aggregation.engine.sweep import MALFORMED, NOT_FINITE
from fl_core.store.api import Store
from fl_core.tensors.layout import Layout
from fl_core.tensors.tensor_file import FLOAT_DTYPES, MalformedTensors, decode, encode, update_layout

Tensors = Mapping[str, np.ndarray]


@dataclass(frozen=True, order=True)
class Pair:
    """Names a site's new update, and the stored one that gives it its norms."""

    update: bytes
    weight: int
    stored: bytes
    stored_clip_norm: float = 0.0  # its own round's, which bounds what it did to that round's model


def calibrate(
    store: Store,
    layout: Layout,
    base: bytes,
    pairs: Iterable[Pair],
    *,
    context: bytes,
    clip_norm: float = 0.0,
    publish: bool = True,
) -> Aggregate:
    """Returns the base plus the mean of the calibrated updates. Buffers have no direction, and are not scaled."""
    steps = {spec.name: np.zeros(math.prod(spec.shape)) for spec in layout}
    used, salts, left_out = dict[bytes, int](), list[bytes](), dict[bytes, str]()
    with np.errstate(all="ignore"):  # overflow is expected, and saturates
        for pair in sorted(pairs):
            stored = decode(store.read(pair.stored), update_layout(layout))
            try:
                update = decode(store.read(pair.update), update_layout(layout))
            except MalformedTensors:
                left_out[pair.update] = MALFORMED
                continue
            factors = _factors(layout, update.tensors, stored.tensors, pair.stored_clip_norm, clip_norm)
            if factors is None:
                left_out[pair.update] = NOT_FINITE
                continue
            for name, step in steps.items():
                step += np.multiply(update.tensors[name].reshape(-1), factors[name] * pair.weight, dtype=np.float64)
            used[pair.update] = pair.weight
            salts += [update.salt, stored.salt]
        if not used:
            return Aggregate(b"", (), left_out)
        model = decode(bytearray(store.read(base)), layout).tensors
        for spec in layout:
            take_step(model[spec.name].reshape(-1), steps[spec.name] / float(sum(used.values())), spec)
    file = encode(model, derive_salt(b"fedwitness/calibration-salt/v1\0", context, salts))
    return Aggregate(publish_if(publish, store, file), tuple(used), left_out)


def _factors(
    layout: Layout, update: Tensors, stored: Tensors, stored_clip_norm: float, clip_norm: float
) -> dict[str, float] | None:
    """Returns what each tensor of the update is multiplied by, or None if a value or a norm is not finite."""
    if not all(np.isfinite(values).all() for values in update.values()):
        return None
    squares, stored_squares = _squares(layout, update), _squares(layout, stored)
    if not math.isfinite(_total([*squares.values(), *stored_squares.values()])):
        return None
    was_clipped = norms.clip_factor(_total(stored_squares.values()), stored_clip_norm)
    factors = dict.fromkeys(update, 1.0)
    for name in (spec.name for spec in layout if spec.role == "parameter" and squares[spec.name]):
        factors[name] = was_clipped * math.sqrt(stored_squares[name]) / math.sqrt(squares[name])
        squares[name] = stored_squares[name] * was_clipped * was_clipped
    clipped = norms.clip_factor(_total(squares.values()), clip_norm)
    return {name: factor * clipped for name, factor in factors.items()}


def _squares(layout: Layout, tensors: Tensors) -> dict[str, float]:
    """Returns each tensor's squared norm, leaving out counts of batches, which no rule measures."""
    measured = (spec for spec in layout if spec.role == "parameter" or spec.dtype in FLOAT_DTYPES or spec.shape)
    return {spec.name: _square(tensors[spec.name].reshape(-1)) for spec in measured}


def _square(values: np.ndarray) -> float:
    rows = Rows(1, len(values), values.dtype, lambda _: iter([(1.0, values)]))
    return _total(norms.squares(rows, len(values)).reshape(-1).tolist()) if len(values) else 0.0


def _total(values: Iterable[float]) -> float:
    """Adds the values one by one, since how `sum` rounds depends on the version of Python."""
    total = 0.0
    for value in values:
        total += value
    return total
