"""Infers membership by a threshold on confidence (Song and Mittal, 2021)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from fl_nodes.data import Examples
from fl_nodes.ml.training_loop import infer
from fl_nodes.watermark.controlled.questions import margins


def alike(pool: Examples, members: Examples) -> Examples:
    """Picks records with the members' mix of classes, so that the attack cannot tell them apart by class alone."""
    labels, wanted = pool.labels.cpu(), members.labels.cpu().bincount().tolist()
    return pool.subset(torch.cat([(labels == label).nonzero()[:count, 0] for label, count in enumerate(wanted)]))


def confidences(module: nn.Module, examples: Examples) -> np.ndarray:
    inputs, labels = examples.batch(slice(None))
    outputs = infer(module, inputs)
    return margins(outputs, labels.to(outputs.device)).cpu().numpy()


def attack_accuracy(views: Sequence[tuple[np.ndarray, np.ndarray]], seed: int) -> float:
    """Returns the attack's accuracy, where 0.5 is a guess. A view is a model's confidences on members and others.

    The view and the threshold are chosen on half of the records and scored on the rest, each half in turn.
    """
    random = np.random.default_rng(seed)
    halves = [random.permutation(len(side)) % 2 == 0 for side in views[0]]

    def score(view: tuple[np.ndarray, np.ndarray], threshold: float, first: bool) -> float:
        members, others = (side[half == first] for side, half in zip(view, halves, strict=True))
        return float((members >= threshold).mean() + (others < threshold).mean()) / 2

    scores = []
    for first in (True, False):
        choices = [(view, threshold) for view in views for threshold in view[0][halves[0] == first]]
        view, threshold = max(choices, key=lambda choice: score(choice[0], choice[1], first))
        scores.append(score(view, threshold, not first))
    return sum(scores) / 2
