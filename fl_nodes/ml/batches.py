"""Reads a data set in batches, and handles a batch without knowing its form. No value's type is changed."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any

import torch
from torch.utils.data import DataLoader

from fl_nodes.data import Examples

Batch = Any  # whatever a task's `collate` makes: a tensor, or mappings and sequences of tensors and other things
Collate = Callable[[list[Any]], Batch]


def read(
    dataset: Any, rows: Iterable[torch.Tensor], collate: Collate, device: torch.device, workers: int = 0
) -> Iterator[Batch]:
    """Yields one batch for each tensor of positions, on the device. Items are read only as they are needed."""
    batches: Iterable[Batch]
    if isinstance(dataset, Examples):  # already stacked, so a batch is one look-up
        batches = map(dataset.batch, rows)
    else:
        positions = (each.tolist() for each in rows)
        batches = DataLoader(dataset, batch_sampler=positions, collate_fn=collate, num_workers=workers)
    return (with_tensors(batch, lambda tensor: tensor.to(device)) for batch in batches)


def in_order(dataset: Any, size: int, collate: Collate, device: torch.device, workers: int = 0) -> Iterator[Batch]:
    """Yields the whole data set once, unshuffled."""
    return read(dataset, torch.arange(len(dataset)).split(size), collate, device, workers)


def with_tensors(batch: Batch, change: Callable[[torch.Tensor], torch.Tensor]) -> Batch:
    """Returns a batch of the same form, with each tensor changed."""
    if isinstance(batch, torch.Tensor):
        return change(batch)
    if isinstance(batch, list | tuple):
        parts = [with_tensors(part, change) for part in batch]
        return type(batch)(*parts) if hasattr(batch, "_fields") else type(batch)(parts)
    if isinstance(batch, MutableMapping):
        changed = copy.copy(batch)
        for name, part in batch.items():
            changed[name] = with_tensors(part, change)
        return changed
    return batch


def tensors_in(batch: Batch) -> list[torch.Tensor]:
    """Lists a batch's tensors in a fixed order. Whatever else it holds is passed over."""
    if isinstance(batch, torch.Tensor):
        return [batch]
    if isinstance(batch, Mapping):
        batch = [batch[name] for name in sorted(batch)]
    return [tensor for part in batch for tensor in tensors_in(part)] if isinstance(batch, list | tuple) else []
