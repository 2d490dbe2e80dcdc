"""The built-in task: single-label classification, with whichever parts a site has replaced by its options."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from fl_core.messages.generated.node_pb2 import Setup
from fl_core.messages.generated.records_pb2 import Definition
from fl_nodes import data, user_code
from fl_nodes.ml import epochs, models
from fl_nodes.ml.batches import Batch, in_order
from fl_nodes.ml.descent import require_optimiser
from fl_nodes.ml.recipe import Recipe
from fl_nodes.ml.task import Task

EVALUATION_BATCH = 256


def forward(module: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    """Returns float32 logits on the module's device, wherever the inputs are and whatever type the module is."""
    first = next(module.parameters())
    return module(inputs.to(first.device, first.dtype)).float()


@dataclass(frozen=True)
class Classifying(Task):
    """How a classifier trains and is scored: by cross-entropy and SGD, or by a site's --step and --optimiser."""

    step: Callable[[nn.Module, torch.Tensor, torch.Tensor], torch.Tensor] | None = None
    own_optimiser: Callable[[nn.Module], torch.optim.Optimizer] | None = None

    def loss(self, model: nn.Module, batch: Batch) -> torch.Tensor:
        inputs, labels = batch
        if self.step:
            return self.step(model, inputs.to(next(model.parameters()).dtype), labels)
        return cross_entropy(forward(model, inputs), labels)

    def optimiser(self, model: nn.Module, round: Recipe) -> torch.optim.Optimizer | None:
        if not self.own_optimiser:
            return None
        made = self.own_optimiser(model)
        require_optimiser(made, "--optimiser")
        return made

    def evaluate(self, model: nn.Module, batches: Iterable[Batch]) -> dict[str, float]:
        losses, right = [], []
        for inputs, labels in batches:
            outputs = forward(model, inputs)
            losses.append(cross_entropy(outputs, labels, reduction="none"))
            right.append(outputs.argmax(dim=1) == labels)
        return {"loss": torch.cat(losses).mean().item(), "accuracy": _share(right)}

    def score(self, model: nn.Module, examples: data.Examples) -> dict[str, float]:
        """Returns the loss and the accuracy on all the examples, in evaluation mode."""
        with models.mode(model, training=False), torch.no_grad():
            return self.evaluate(model, in_order(examples, EVALUATION_BATCH, self.collate, models.device_of(model)))

    def train(self, model: nn.Module, dataset: Any, round: Recipe) -> dict[str, float]:
        """Trains, and counts the last epoch's right answers. A site's step shows none, so its model is scored after."""
        if self.step:
            super().train(model, dataset, round)
            return self.score(model, dataset)
        right: deque[torch.Tensor] = deque(maxlen=math.ceil(len(dataset) / round.batch_size))

        def counting(model: nn.Module, batch: Batch) -> torch.Tensor:
            outputs = forward(model, batch[0])
            right.append(outputs.argmax(dim=1) == batch[1])
            return cross_entropy(outputs, batch[1])

        loss = epochs.run(model, dataset, round, counting, self.collate, self.optimiser(model, round))
        return {"loss": loss.item(), "accuracy": _share(right)}


class Classifier(Classifying):
    """The whole built-in task, for one federation and one site's options."""

    def __init__(self, definition: Definition, setup: Setup, seed: int | None = None) -> None:
        super().__init__(*(_on_first_use(name) if name else None for name in (setup.step, setup.optimiser)))
        self._definition, self._setup, self._seed = definition, setup, seed

    def model(self) -> nn.Module:
        definition, own = self._definition, self._setup.model
        build = models.build_own if own else models.build
        return build(own or definition.model, definition.input_shape, len(definition.classes), self._seed)

    def dataset(self, path: Path, part: str) -> data.SiteData:
        """Reads the examples, with the names that an erasure can know them by."""
        setup = Setup()
        setup.CopyFrom(self._setup)
        setup.data = str(path)
        return data.read(self._definition, setup, "train" if part == "train" else "test")


def _on_first_use(name: str) -> Callable[..., Any]:
    """Returns a site's function without loading it yet, so that a broken file cannot stand in an erasure's way."""
    load = cache(user_code.load)
    return lambda *arguments: load(name)(*arguments)


def _share(right: Iterable[torch.Tensor]) -> float:
    answers = torch.cat(list(right))
    return int(answers.sum()) / len(answers)
