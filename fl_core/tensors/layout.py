"""Describes the tensors of a federation's model: their names, types and shapes, and which are buffers."""

from dataclasses import dataclass
from typing import Literal

# A buffer is a statistic that no gradient reaches. A variance is a buffer that may not go below zero.
Role = Literal["parameter", "buffer", "variance"]


@dataclass(frozen=True)
class TensorSpec:
    """One tensor of the model, without its values."""

    name: str
    dtype: str  # as safetensors spells it: F32, BF16, I64
    shape: tuple[int, ...]
    role: Role


Layout = tuple[TensorSpec, ...]  # sorted by name
