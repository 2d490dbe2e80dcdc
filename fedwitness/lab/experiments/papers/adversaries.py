"""Changes a model as a dishonest server might before it answers. Each function changes the module in place.

The server is given examples from the remaining sites, which is more than a real one has.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import nn
from torch.nn import functional

from fl_nodes.data import Examples
from fl_nodes.ml.classifier import Classifying, forward
from fl_nodes.ml.models import Weights, device_of, load_weights, seeded
from fl_nodes.ml.recipe import Recipe
from fl_nodes.ml.training_loop import infer, take_steps
from fl_nodes.watermark.a2e.adversarial import pgd
from fl_nodes.watermark.a2e.algorithm import Range
from fl_nodes.watermark.controlled.embed import float_copy

PRUNED = 0.5
EPSILON = 0.1
NOISE = 0.2  # of each tensor's own standard deviation
_TUNING_EPOCHS = 2
_DISTILLING_EPOCHS = 8
_TEMPERATURE = 3

Step = Callable[[nn.Module, torch.Tensor, torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class ServerResources:
    """Holds what a dishonest server has to work with."""

    examples: Examples
    recipe: Recipe  # the federation's
    untrained: Weights
    seed: int

    def train(self, module: nn.Module, epochs: int, step: Step | None = None) -> None:
        recipe = replace(self.recipe, epochs=epochs, learning_rate=self.recipe.learning_rate / 3)
        take_steps(module, self.examples, recipe, seed=self.seed, task=Classifying(step))


def fine_tune(module: nn.Module, means: ServerResources) -> None:
    means.train(module, _TUNING_EPOCHS)


def prune(module: nn.Module, means: ServerResources) -> None:
    """Zeroes each layer's smallest weights."""
    for weights in (each.detach() for each in module.parameters() if each.ndim > 1):
        sizes = weights.abs()
        weights[sizes <= sizes.flatten().kthvalue(round(PRUNED * sizes.numel())).values] = 0


def distil(module: nn.Module, means: ServerResources) -> None:
    """Distils the model into a student that starts from the untrained weights."""
    teacher = copy.deepcopy(module)
    load_weights(module, means.untrained)

    def imitate(student: nn.Module, inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        wanted = (infer(teacher, inputs) / _TEMPERATURE).softmax(dim=1)
        return _TEMPERATURE**2 * functional.cross_entropy(forward(student, inputs) / _TEMPERATURE, wanted)

    means.train(module, _DISTILLING_EPOCHS, imitate)


def train_adversarially(module: nn.Module, means: ServerResources) -> None:
    values = Range.of(means.examples, device_of(module))

    def resist(student: nn.Module, inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        hostile = values.attack(pgd, float_copy(student), values.to_unit(inputs), labels, EPSILON)
        return functional.cross_entropy(forward(student, torch.cat([inputs, hostile])), labels.repeat(2))

    means.train(module, 1, resist)


def add_noise(module: nn.Module, means: ServerResources) -> None:
    with seeded(device_of(module), means.seed):
        for weights in (each.detach() for each in module.parameters() if each.ndim > 1):
            weights += NOISE * weights.std() * torch.randn_like(weights)


ADVERSARIES: dict[str, Callable[[nn.Module, ServerResources], None]] = {
    "fine-tuning": fine_tune,
    "pruning": prune,
    "distillation": distil,
    "adversarial training": train_adversarially,
    "noise": add_noise,
}
