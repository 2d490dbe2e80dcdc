"""Local training and evaluation, on whichever device and in whichever type the module already is.

Nothing is kept between calls: what `train` does follows from the weights, the examples, the recipe and the
seed. A federation that rolls back therefore leaves no trace of a retired model in any optimiser.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from fl_nodes.data import Examples
from fl_nodes.models import to_tensor
from wire.errors import BadInput

Progress = Callable[[int, int], None]  # steps done, steps in all

_EVALUATION_BATCH = 256


@dataclass(frozen=True)
class Recipe:
    epochs: int
    batch_size: int
    learning_rate: float
    momentum: float


@dataclass(frozen=True)
class Metrics:
    loss: float
    accuracy: float  # from 0 to 1


class Sgd:
    """SGD with momentum. The first use of torch.optim imports the compiler, which takes seconds."""

    def __init__(self, module: nn.Module, momentum: float) -> None:
        self.parameters: list[torch.Tensor] = [each for each in module.parameters() if each.requires_grad]
        if not self.parameters:
            raise BadInput("Every layer of the model is frozen. Unfreeze at least one, so that it can train.")
        self._momentum = momentum
        self._velocity = [torch.zeros_like(each) for each in self.parameters] if momentum else []

    def step(self, loss: torch.Tensor, rate: float, clip: float | None = None) -> None:
        gradients = list(torch.autograd.grad(loss, self.parameters, materialize_grads=True))
        with torch.no_grad():
            if clip is not None:
                gradients = list(torch._foreach_mul(gradients, (clip / norm(gradients)).clamp(max=1)))
            if self._momentum:
                torch._foreach_mul_(self._velocity, self._momentum)
                torch._foreach_add_(self._velocity, gradients)
                gradients = self._velocity
            torch._foreach_add_(self.parameters, gradients, alpha=-rate)


def norm(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    """The length of all the tensors as one vector, left on their device."""
    return torch.stack([each.float().norm() for each in tensors]).norm()


def pick_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if name == "cpu":
        return torch.device("cpu")
    card = re.fullmatch(r"cuda(?::(0|[1-9][0-9]*))?", name)
    if not card:
        raise BadInput(f"{name!r} is not a device. Use auto, cpu, cuda, or cuda:N for card N.")
    present = torch.cuda.device_count()
    if int(card[1] or 0) >= present:
        cards = ", ".join(f"cuda:{index}" for index in range(present)) or "no CUDA card"
        raise BadInput(f"The device {name} is absent: PyTorch sees {cards} here. Use --device auto or cpu.")
    return torch.device(name)


def device_of(module: nn.Module) -> torch.device:
    return next(module.parameters()).device


def forward(module: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    """Float32 logits on the module's device, wherever the inputs are and whatever type the module is."""
    first = next(module.parameters())
    return module(inputs.to(first.device, first.dtype)).float()


@contextmanager
def mode(module: nn.Module, *, training: bool) -> Iterator[None]:
    before = [(layer, layer.training) for layer in module.modules()]
    module.train(training)
    try:
        yield
    finally:
        for layer, was_training in before:
            layer.training = was_training


def train(
    module: nn.Module, examples: Examples, recipe: Recipe, *, seed: int, progress: Progress | None = None
) -> Metrics:
    """Train in place. The metrics are over the last epoch's batches, each taken before its step."""
    device = device_of(module)
    optimiser = Sgd(module, recipe.momentum)
    shuffler = np.random.default_rng(seed)
    per_epoch = math.ceil(len(examples) / recipe.batch_size)
    tally = _Tally()
    with mode(module, training=True), _seeded_dropout(device, seed):
        for epoch in range(recipe.epochs):
            tally = _Tally()
            order = torch.from_numpy(shuffler.permutation(len(examples))).to(examples.inputs.device)
            for step, rows in enumerate(order.split(recipe.batch_size), start=epoch * per_epoch + 1):
                inputs, labels = examples.batch(rows)
                labels = labels.to(device)
                outputs = forward(module, inputs) if len(rows) > 1 else _forward_one(module, inputs)
                loss = cross_entropy(outputs, labels)
                # Every example weighs the same: at the full rate, a last batch of a few would jolt the model.
                share = len(rows) / min(recipe.batch_size, len(examples))
                optimiser.step(loss if share == 1 else loss * share, recipe.learning_rate)
                tally.add(outputs, labels)
                if progress:
                    progress(step, recipe.epochs * per_epoch)
    return tally.metrics()


def evaluate(module: nn.Module, examples: Examples) -> Metrics:
    tally = _Tally()
    with mode(module, training=False), torch.no_grad():
        for start in range(0, len(examples), _EVALUATION_BATCH):
            inputs, labels = examples.batch(slice(start, start + _EVALUATION_BATCH))
            outputs = forward(module, inputs)
            tally.add(outputs, labels.to(outputs.device))
    return tally.metrics()


def infer(module: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    """Logits in evaluation mode, a batch at a time, left on the module's device."""
    with mode(module, training=False), torch.no_grad():
        return torch.cat([forward(module, batch) for batch in inputs.split(_EVALUATION_BATCH)])


def logits(module: nn.Module, inputs: np.ndarray) -> np.ndarray:
    return infer(module, to_tensor(inputs)).cpu().numpy()


def predict(module: nn.Module, inputs: np.ndarray) -> np.ndarray:
    return logits(module, inputs).argmax(axis=1)


class _Tally:
    """Totals that stay on the device, so that no step waits for it."""

    def __init__(self) -> None:
        self._losses: list[torch.Tensor] = []
        self._right: list[torch.Tensor] = []

    def add(self, outputs: torch.Tensor, labels: torch.Tensor) -> None:
        self._losses.append(cross_entropy(outputs.detach(), labels, reduction="none"))
        self._right.append(outputs.argmax(dim=1) == labels)

    def metrics(self) -> Metrics:
        right = torch.cat(self._right)
        return Metrics(torch.cat(self._losses).mean().item(), int(right.sum()) / len(right))


def _forward_one(module: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    """One example has no batch statistics, so BatchNorm uses its running ones."""
    layers = [
        layer for layer in module.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.training
    ]
    for layer in layers:
        layer.eval()
    outputs = forward(module, inputs)
    for layer in layers:
        layer.train()
    return outputs


@contextmanager
def _seeded_dropout(device: torch.device, seed: int) -> Iterator[None]:
    """Dropout draws from the process's own generator, which is seeded here and put back afterwards."""
    generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    before = generator.get_state()
    generator.manual_seed(seed % 2**64)
    try:
        yield
    finally:
        generator.set_state(before)
