"""Random inputs in a federation's shape, scaled by its definition and never by a site's data.

Auditors make them again years later, so they are a stored format: the bits come from SHAKE-256, and no arithmetic
is done that a processor or a release of PyTorch could round differently. docs/cryptography.md has the recipe.
"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from fl_core.messages.generated.records_pb2 import Definition

_FEW_CLASSES = 4


def random_bytes(keys: Sequence[bytes], count: int) -> np.ndarray:
    """Returns a row of `count` random bytes for each key."""
    return np.stack([np.frombuffer(hashlib.shake_256(key).digest(count), np.uint8) for key in keys])


@dataclass(frozen=True)
class Patterns:
    """Makes inputs from cells, each of which takes one of `shades` at random."""

    shape: tuple[int, ...]
    shades: tuple[float, ...]  # their number divides 256
    side: int  # the most cells along each of the last two dimensions. A row has one for each value.

    def __call__(self, keys: Sequence[bytes], device: torch.device) -> torch.Tensor:
        """Returns a batch with one input for each key."""
        stretched = () if len(self.shape) == 1 else (-2, -1)
        cells = list(self.shape)
        for axis in stretched:
            cells[axis] = min(cells[axis], self.side)
        values = np.resize(np.array(self.shades, np.float32), 256)[random_bytes(keys, math.prod(cells))]
        inputs = torch.from_numpy(values).view(len(keys), *cells).to(device)
        for axis in stretched:
            length = self.shape[axis]
            inputs = inputs.index_select(axis, torch.arange(length, device=device) * cells[axis] // length)
        return inputs


def patterns_for(definition: Definition) -> Patterns:
    """Returns the patterns that suit a federation's inputs, as the model takes them."""
    shape = tuple(definition.input_shape)
    if len(shape) == 1:
        return Patterns(shape, tuple((level - 127.5) / 8 for level in range(256)), 0)
    if len(shape) == 2:
        return Patterns(shape, (-8, -8, -8, 8), 10)
    if len(definition.classes) <= _FEW_CLASSES:
        return Patterns(shape, (0,) * 7 + (8,), 7)
    return Patterns(shape, (0, 0, 0, 2), 10)
