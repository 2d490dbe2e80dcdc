"""Local training and evaluation, on whichever device and in whichever type the module already is.

Nothing is kept between calls: what `train` does follows from the weights, the examples, the recipe and the
seed. A federation that rolls back therefore leaves no trace of a retired model in any optimiser.
"""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from fl_nodes.data import Examples
from fl_nodes.ml import epochs
from fl_nodes.ml.classifier import EVALUATION_BATCH, Classifying, forward
from fl_nodes.ml.models import device_of, mode, seeded, to_tensor
from fl_nodes.ml.recipe import Metrics, Progress, Recipe, as_figures
from fl_nodes.ml.task import Task

PLAIN = Classifying()


class Score(NamedTuple):
    """A classifier's mean loss and accuracy over some examples."""

    loss: float
    accuracy: float  # from 0 to 1


def train(
    module: nn.Module, dataset: Any, recipe: Recipe, *, seed: int, progress: Progress | None = None, task: Task = PLAIN
) -> Metrics:
    """Trains in place by the task's loop."""
    turn = replace(recipe, seed=seed, progress=progress, config=copy.deepcopy(recipe.config))
    module.zero_grad()
    with mode(module, training=True), seeded(device_of(module), seed):
        return Metrics.of(as_figures(copy.copy(task).train(module, dataset, turn), "train"))


def take_steps(
    module: nn.Module, dataset: Any, recipe: Recipe, *, seed: int, progress: Progress | None = None, task: Task = PLAIN
) -> None:
    """Trains in place by the standard loop, and works out no figures."""
    turn = replace(recipe, seed=seed, progress=progress)
    with mode(module, training=True), seeded(device_of(module), seed):
        epochs.run(module, dataset, turn, task.loss, task.collate, task.optimiser(module, turn))


def evaluate(module: nn.Module, examples: Examples) -> Score:
    return Score(**PLAIN.score(module, examples))


def infer(module: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    """Returns logits in evaluation mode, computed a batch at a time and left on the module's device."""
    with mode(module, training=False), torch.no_grad():
        return torch.cat([forward(module, batch) for batch in inputs.split(EVALUATION_BATCH)])


def logits(module: nn.Module, inputs: np.ndarray) -> np.ndarray:
    return infer(module, to_tensor(inputs)).cpu().numpy()


def predict(module: nn.Module, inputs: np.ndarray) -> np.ndarray:
    return logits(module, inputs).argmax(axis=1)
