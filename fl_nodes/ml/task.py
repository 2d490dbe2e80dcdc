"""The interface by which a study says what is trained: `fedwitness.Task`. docs/tasks.md is its manual."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

import torch
from torch import nn
from torch.utils.data import default_collate

from fl_core.base.errors import BadInput
from fl_nodes.ml import epochs
from fl_nodes.ml.batches import Batch
from fl_nodes.ml.recipe import Recipe


class Task:
    """A model, a way to read a site's data, and a loss. Subclass it, and write at least those three methods.

    The operator and auditors call only `model` and `random_inputs`, and a site calls the rest on another instance, so
    what they share belongs in `__init__`. Each turn works on a shallow copy, so that it leaves nothing for the next.
    """

    # The federation's `config` at its founding, set after `__init__`. What builds the model cannot be amended.
    first_config: Mapping[str, Any] = MappingProxyType({})

    def model(self) -> nn.Module:
        """Builds the model. Parameters that need no gradient are pinned by their digest, and are never sent."""
        raise _lacks(self, "model(self)")

    def dataset(self, path: Path, part: str) -> Any:
        """Opens the "train" or "validation" part of a site's data: anything with a length and numbered items.

        It returns None for a part that the site lacks.
        """
        raise _lacks(self, "dataset(self, path, part)")

    def subjects(self, dataset: Any) -> Sequence[str] | None:
        """Says whose record each item is. Without this a site can be erased, but a person cannot."""
        return None

    def loss(self, model: nn.Module, batch: Batch) -> torch.Tensor:
        """Returns a batch's mean loss. The batch's tensors are on the model's device already."""
        raise _lacks(self, "loss(self, model, batch)")

    def collate(self, items: list[Any]) -> Batch:
        """Makes a batch from some of the data set's items."""
        return default_collate(items)

    def optimiser(self, model: nn.Module, round: Recipe) -> torch.optim.Optimizer | None:
        """Makes a new optimiser for one turn. None means SGD at the federation's learning rate and momentum."""
        return None

    def evaluate(self, model: nn.Module, batches: Iterable[Batch]) -> dict[str, float]:
        """Scores the model, which is in evaluation mode. By default the one figure is the batches' mean loss."""
        return {"loss": torch.stack([self.loss(model, batch).float() for batch in batches]).mean().item()}

    def train(self, model: nn.Module, dataset: Any, round: Recipe) -> dict[str, float]:
        """Trains the model in place for one turn, on the data set less erased records, and returns its figures."""
        loss = epochs.run(model, dataset, round, self.loss, self.collate, self.optimiser(model, round))
        return {"loss": loss.item()}

    def random_inputs(self, count: int, generator: torch.Generator) -> Batch | None:
        """Makes inputs for the watermark from the generator alone. None means patterns of the `input_shape`.

        The model is called with a tensor as it is, a tuple as its arguments, or a mapping as its keywords.
        """
        return None


def _lacks(task: Task, method: str) -> BadInput:
    return BadInput(f"The task {type(task).__name__} needs a method {method}.")
