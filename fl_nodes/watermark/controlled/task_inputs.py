"""Feeds and runs the model of a federation's own task, whose inputs may be of any form."""

from collections.abc import Mapping, Sequence

import torch
from torch import nn

from fl_nodes.ml.batches import Batch, tensors_in, with_tensors
from fl_nodes.ml.task import Task


def drawn_by(task: Task, keys: Sequence[bytes], device: torch.device) -> Batch:
    """Returns one batch of the task's random inputs. Each has a generator of its own, so it depends only on its key."""
    singles = [task.random_inputs(1, torch.Generator().manual_seed(int.from_bytes(key[:8]))) for key in keys]
    return with_tensors(_joined(singles), lambda tensor: tensor.to(device))


def call(module: nn.Module, inputs: Batch) -> Batch:
    """Runs the module on a tensor, on a sequence of arguments, or on a mapping of keywords. Integers stay integers."""
    first = next(module.parameters())
    inputs = with_tensors(inputs, lambda each: each.to(first.device, first.dtype if each.is_floating_point() else None))
    if isinstance(inputs, Mapping):
        return module(**inputs)
    return module(*inputs) if isinstance(inputs, list | tuple) else module(inputs)


def inputs_in(batch: Batch, like: Batch) -> Batch:
    """Returns the part of a training batch that has the form of the random inputs, which leaves its targets behind."""
    if isinstance(like, Mapping):
        return {name: batch[name] for name in like}
    parts = list(batch.values()) if isinstance(batch, Mapping) else batch
    tensors = tensors_in(parts)
    if isinstance(like, list | tuple):
        return tensors[: len(like)]
    for each in tensors:
        if (each.ndim, each.is_floating_point()) == (like.ndim, like.is_floating_point()):
            return each
    raise ValueError(f"a batch holds no tensor like the random inputs, which are {like.dtype} {list(like.shape)}")


def _joined(singles: Sequence[Batch]) -> Batch:
    first = singles[0]
    if isinstance(first, Mapping):
        return {name: _joined([each[name] for each in singles]) for name in first}
    if isinstance(first, list | tuple):
        return [_joined(parts) for parts in zip(*singles, strict=True)]
    return torch.cat(list(singles))
