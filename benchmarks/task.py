"""The training that both sides do, with the same code, so that only what surrounds it differs."""

from functools import cache
from pathlib import Path

import numpy as np
import torch

from fedwitness.lab.data.sample import CLASSES, INPUT_SHAPE
from fl_nodes.data import Examples
from fl_nodes.ml import models, training_loop
from fl_nodes.ml.recipe import Recipe

SETTINGS = {"epochs": 1, "batch_size": 32, "learning_rate": 0.03, "momentum": 0.9}  # as in federation.yaml
RECIPE = Recipe(**SETTINGS)


@cache
def network(model: str) -> torch.nn.Module:
    return models.build(model, INPUT_SHAPE, len(CLASSES), seed=0)


@cache
def examples(file: Path) -> Examples:
    with np.load(file) as arrays:
        return Examples(torch.from_numpy(arrays["x"]), torch.from_numpy(arrays["y"]))


def train(model: str, file: Path, weights: models.Weights) -> tuple[models.Weights, int]:
    """The trained weights, and on how many examples."""
    models.load_weights(network(model), weights)
    training_loop.train(network(model), examples(file), RECIPE, seed=0)
    return models.weights_of(network(model)), len(examples(file))


def accuracy(model: str, file: Path, weights: models.Weights) -> float:
    models.load_weights(network(model), weights)
    return training_loop.evaluate(network(model), examples(file)).accuracy
