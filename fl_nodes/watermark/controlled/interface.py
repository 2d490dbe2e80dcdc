"""All that the watermark needs to know of a model: how to make random inputs for it, and how to run it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from fl_core.messages.generated.records_pb2 import Definition
from fl_nodes.ml.training_loop import forward
from fl_nodes.watermark.controlled.patterns import patterns_for

Batch = Any  # a tensor, or a mapping or sequence of them. Each has one row for each input.

_FEW_VALUES = 64


@dataclass(frozen=True)
class ModelInterface:
    """How to feed and run one kind of model. Nothing in it may depend on a site's records."""

    # One input for each 32-byte key, on the device. An input depends on its key alone, and is the same on any machine.
    random_inputs: Callable[[Sequence[bytes], torch.device], Batch]
    run: Callable[[nn.Module, Batch], Batch]  # from a batch of inputs, wherever it is, to the model's outputs
    batch_size: int  # the most inputs that are ever run at once
    classifies: bool  # whether the output is one logit for each class
    narrow: bool = (
        False  # whether an input has so few values that probes lie close together, and are hard to teach apart
    )

    @property
    def asks_labels(self) -> bool:
        """Whether probes ask about classes, and not about thresholds."""
        return self.classifies and not self.narrow

    def outputs(self, module: nn.Module, inputs: Batch) -> torch.Tensor:
        """Runs the model, and returns all its floating-point outputs as one float32 row for each input."""
        parts = [each for each in tensors_in(self.run(module, inputs)) if each.is_floating_point() and each.ndim]
        return torch.cat([each.reshape(len(each), -1).float() for each in parts], dim=1)

    def batches(self, rows: Sequence[int]) -> Iterator[Sequence[int]]:
        """Splits rows into runs of at most the batch size."""
        return (rows[start : start + self.batch_size] for start in range(0, len(rows), self.batch_size))


def interface_of(definition: Definition) -> ModelInterface:
    narrow = math.prod(definition.input_shape) < _FEW_VALUES
    return ModelInterface(patterns_for(definition), forward, definition.batch_size, classifies=True, narrow=narrow)


def tensors_in(batch: Batch) -> list[torch.Tensor]:
    """Lists a batch's tensors in a fixed order. Whatever else it holds is passed over."""
    if isinstance(batch, torch.Tensor):
        return [batch]
    if isinstance(batch, Mapping):
        batch = [batch[name] for name in sorted(batch)]
    return [tensor for part in batch for tensor in tensors_in(part)] if isinstance(batch, list | tuple) else []
