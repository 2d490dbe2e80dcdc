"""Rapid retraining's local rule (after Liu, Xu, Yuan, Wang and Li, 2022): steps along a quasi-Newton direction.

The inverse Hessian is L-BFGS's. It starts from the damped inverse of the diagonal empirical Fisher, and its
curvature pairs are the changes in weights and in this site's gradient from each snapshot to the next. All of it
is worked out afresh in each turn, from the models that the round names, so nothing outlives a rollback.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn

from fl_nodes.data import Examples
from fl_nodes.ml import models, training_loop
from fl_nodes.ml.classifier import Classifying
from fl_nodes.ml.recipe import Metrics, Progress, Recipe
from fl_nodes.ml.task import Task

SAMPLE = 128  # examples that the curvature is measured on
FISHER_BATCH = 16  # the Fisher is taken from the squared gradients of batches this small
BOOST = 8  # a weight's step where the Fisher is zero, in ordinary steps. Where it is at its mean, half of that.
LONGEST = 6  # a whole step, likewise
# Where the Fisher's trace times the learning rate nears this, a step is no longer than an ordinary one.
# Long steps from a steep place, such as the initial model, can kill every ReLU.
STEEP = 16
FLATTEST = 0.5  # Powell's bound on a pair's curvature, as a share of what the Fisher alone gives


@dataclass(frozen=True)
class _Point:
    """The weights at one model, with the site's gradient and Fisher diagonal there."""

    weights: torch.Tensor
    gradient: torch.Tensor
    fisher: torch.Tensor


@dataclass(frozen=True)
class InverseHessian:
    """L-BFGS's inverse Hessian, in units of the learning rate, over all trained parameters as one vector."""

    diagonal: torch.Tensor
    pairs: Sequence[tuple[torch.Tensor, torch.Tensor]]  # a change in weights and in the gradient, newest first
    longest: float = LONGEST

    def times(self, gradient: torch.Tensor) -> torch.Tensor:
        """Multiplies a gradient by the matrix, with the two-loop recursion (Nocedal, 1980)."""
        shares = []
        for moved, change in self.pairs:
            shares.append(moved.dot(gradient) / moved.dot(change))
            gradient = gradient - shares[-1] * change
        direction = self.diagonal * gradient
        for (moved, change), share in zip(reversed(self.pairs), reversed(shares), strict=True):
            direction += (share - change.dot(direction) / moved.dot(change)) * moved
        return direction

    def steer(self, gradients: list[torch.Tensor]) -> list[torch.Tensor]:
        """Returns the quasi-Newton direction, at most `longest` times as long as the gradient."""
        gradient = _flat(gradients)
        direction = self.times(gradient)
        direction *= (self.longest * gradient.norm() / direction.norm()).nan_to_num(1).clamp(max=1)
        parts = direction.split([each.numel() for each in gradients])
        return [part.view(each.shape).to(each.dtype) for part, each in zip(parts, gradients, strict=True)]


def train(
    module: nn.Module,
    line: Sequence[models.Weights],
    examples: Any,
    recipe: Recipe,
    *,
    rounds: int,
    seed: int,
    progress: Progress | None = None,
    task: Task = training_loop.PLAIN,
) -> Metrics:
    """Trains for one turn in place of `rounds`. `line` is the module's weights and then the snapshots, newest first.

    Where the rule cannot be used, or its steps raise the site's loss, the turn is ordinary training for as many epochs
    as those rounds had.
    """
    # A site's own optimiser or loop may be what keeps its records private, so it is never passed over.
    if isinstance(task, Classifying) and not task.own_optimiser and recipe.cast != torch.float16:
        sample = examples.subset(np.random.default_rng(seed).permutation(len(examples))[:SAMPLE])
        steered = replace(recipe, steer=inverse_hessian(module, line, sample, recipe, seed=seed, task=task).steer)
        models.load_weights(module, line[0])
        before = training_loop.evaluate(module, sample).loss
        metrics = training_loop.train(module, examples, steered, seed=seed, progress=progress, task=task)
        if training_loop.evaluate(module, sample).loss <= before:
            return metrics
        models.load_weights(module, line[0])
    longer = replace(recipe, epochs=rounds * recipe.epochs)
    return training_loop.train(module, examples, longer, seed=seed, progress=progress, task=task)


def inverse_hessian(
    module: nn.Module, line: Sequence[models.Weights], sample: Examples, recipe: Recipe, *, seed: int, task: Task
) -> InverseHessian:
    """Estimates a positive definite inverse Hessian from the line's models. It leaves other weights in the module."""
    points = [_measure(module, weights, sample, recipe, seed, task) for weights in line]
    fisher = points[0].fisher
    diagonal = BOOST / (1 + (fisher / fisher.mean()).nan_to_num(1))
    rate, pairs = recipe.learning_rate / (1 - recipe.momentum), []
    for new, old in pairwise(points):
        moved, change = new.weights - old.weights, rate * (new.gradient - old.gradient)
        by_fisher = moved / diagonal
        found, expected = float(moved.dot(change)), float(moved.dot(by_fisher))
        if expected > 0 and math.isfinite(found + expected):
            if found < FLATTEST * expected:
                change = torch.lerp(by_fisher, change, (1 - FLATTEST) * expected / (expected - found))
            pairs.append((moved, change))
    longest = (STEEP / (rate * fisher.sum())).nan_to_num(1).clamp(1, LONGEST)
    return InverseHessian(diagonal, pairs, float(longest))


def _measure(
    module: nn.Module, weights: models.Weights, sample: Examples, recipe: Recipe, seed: int, task: Task
) -> _Point:
    """Measures the gradient and the Fisher by steps of length zero, so that the loss is the one that training has.

    One seed gives one dropout.
    """
    models.load_weights(module, weights)
    position = _flat([each.detach() for each in module.parameters() if each.requires_grad])
    total, squares = torch.zeros_like(position), torch.zeros_like(position)

    def note(gradients: list[torch.Tensor]) -> list[torch.Tensor]:
        gradient = _flat(gradients)
        total.add_(gradient)
        squares.addcmul_(gradient, gradient)
        return [torch.zeros_like(each) for each in gradients]

    standing_still = replace(recipe, epochs=1, batch_size=FISHER_BATCH, momentum=0, steer=note)
    training_loop.take_steps(module, sample, standing_still, seed=seed, task=task)
    batches = max(len(sample) / FISHER_BATCH, 1)
    return _Point(position, total / batches, squares / batches)


def _flat(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    return torch.cat([each.reshape(-1).float() for each in tensors])
