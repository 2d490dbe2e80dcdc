"""Packs the inputs to the prediction service as bytes. A probe's digest is taken over exactly these."""

import math
from collections.abc import Sequence

import numpy as np

from fl_core.base.errors import Failed

PROBES_FORMAT = 1  # of the file that `fl-node export-probes` writes, where each probe asks "which class?"
YES_OR_NO_FORMAT = 2  # and where each is answered yes or no
MAX_INPUTS = 1000
# Beyond this, rounding differs so much between processors that an honest answer could pass for a false one.
MAX_MAGNITUDE = 1e4


def pack(inputs: np.ndarray) -> list[bytes]:
    return [row.tobytes() for row in inputs.astype("<f4")]


def unpack(inputs: Sequence[bytes], shape: Sequence[int]) -> np.ndarray:
    if any(len(row) != 4 * math.prod(shape) for row in inputs):
        raise Failed(f"each input must be float32 values in the shape {list(shape)}")
    values = np.frombuffer(b"".join(inputs), "<f4").reshape(len(inputs), *shape)
    if not (np.abs(values) <= MAX_MAGNITUDE).all():
        raise Failed(f"each value of an input must be a number between -{MAX_MAGNITUDE:g} and {MAX_MAGNITUDE:g}")
    return values
