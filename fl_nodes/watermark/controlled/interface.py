"""All that the watermark needs to know of a model: how to make random inputs for it, and how to run it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import nn

from fl_core.messages.generated.records_pb2 import Definition
from fl_nodes.ml.batches import Batch, tensors_in
from fl_nodes.ml.classifier import forward
from fl_nodes.ml.task import Task
from fl_nodes.watermark.controlled.patterns import patterns_for
from fl_nodes.watermark.controlled.task_inputs import call, drawn_by
from fl_nodes.watermark.probes import CannotMark

_FEW_VALUES = 64


@dataclass(frozen=True)
class ModelInterface:
    """How to feed and run one kind of model. Nothing in it may depend on a site's records."""

    # One input for each 32-byte key, on the device. An input depends on its key alone, and is the same on any machine.
    random_inputs: Callable[[Sequence[bytes], torch.device], Batch]
    run: Callable[[nn.Module, Batch], Batch]  # from a batch of inputs, wherever it is, to the model's outputs
    batch_size: int  # the most inputs that are ever run at once
    classifies: bool  # whether the output is one logit for each class
    # Whether an input has so few values that probes lie close together, and are hard to teach apart.
    narrow: bool = False

    @property
    def asks_labels(self) -> bool:
        """Whether probes ask about classes, and not about thresholds."""
        return self.classifies and not self.narrow

    def outputs(self, module: nn.Module, inputs: Batch) -> torch.Tensor:
        """Runs the model, and returns all its floating-point outputs as one float32 row for each input."""
        parts = [each for each in tensors_in(self.run(module, inputs)) if each.is_floating_point() and each.ndim]
        if not parts:
            raise CannotMark("the model's output holds no floating-point tensor with a row for each input")
        return torch.cat([each.reshape(len(each), -1).float() for each in parts], dim=1)

    def batches(self, rows: Sequence[int]) -> Iterator[Sequence[int]]:
        """Splits rows into runs of at most the batch size."""
        return (rows[start : start + self.batch_size] for start in range(0, len(rows), self.batch_size))


def interface_of(definition: Definition, task: Task | None = None) -> ModelInterface:
    """Returns the interface of a federation's model. Only a task of the federation's own need be given."""
    drawn = task.random_inputs(1, torch.Generator()) if task else None
    if task and drawn is not None:
        parts = tensors_in(drawn)
        narrow = all(each.is_floating_point() for each in parts) and sum(map(torch.numel, parts)) < _FEW_VALUES
        return ModelInterface(partial(drawn_by, task), call, definition.batch_size, classifies=False, narrow=narrow)
    if not definition.input_shape:
        raise CannotMark("the task has no random_inputs(), and the federation has no input_shape")
    run = call if definition.task else forward
    narrow = math.prod(definition.input_shape) < _FEW_VALUES
    return ModelInterface(patterns_for(definition), run, definition.batch_size, not definition.task, narrow)
