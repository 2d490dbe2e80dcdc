"""Local training and evaluation, on whichever device and in whichever type the module already is.

Nothing is kept between calls: what `train` does follows from the weights, the examples, the recipe and the
seed. A federation that rolls back therefore leaves no trace of a retired model in any optimiser.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from fl_core.base.errors import BadInput
from fl_nodes.data import Examples
from fl_nodes.ml.models import mode, seeded, to_tensor

Progress = Callable[[int, int], None]  # steps done, steps in all
Steer = Callable[[list[torch.Tensor]], list[torch.Tensor]]  # from the gradients to what is descended in their place

_EVALUATION_BATCH = 256


@dataclass(frozen=True)
class Recipe:
    """The settings of one turn's local training."""

    epochs: int
    batch_size: int
    learning_rate: float
    momentum: float
    cast: torch.dtype | None = None  # for mixed precision
    noise: float = 0  # the standard deviation of PixelDP's noise layer
    # A site's own: from the model, inputs and labels to a loss; and from the model to an optimiser.
    step: Callable[[nn.Module, torch.Tensor, torch.Tensor], torch.Tensor] | None = None
    optimiser: Callable[[nn.Module], torch.optim.Optimizer] | None = None
    steer: Steer | None = None  # only without an optimiser, and not in float16


@dataclass(frozen=True)
class Metrics:
    """The mean loss and the accuracy over some examples."""

    loss: float
    accuracy: float  # from 0 to 1


class Sgd:
    """SGD with momentum. torch.optim.SGD first imports the compiler, for seconds, and its function is slower a step."""

    def __init__(self, module: nn.Module, momentum: float) -> None:
        self.parameters = _trainable(module)
        self._momentum = momentum
        self._velocity = [torch.zeros_like(each) for each in self.parameters] if momentum else []

    def step(self, loss: torch.Tensor, rate: float, clip: float | None = None, steer: Steer | None = None) -> None:
        gradients = list(torch.autograd.grad(loss, self.parameters, materialize_grads=True))
        if clip is not None:
            gradients = list(torch._foreach_mul(gradients, (clip / norm(gradients)).clamp(max=1)))
        self.move(steer(gradients) if steer else gradients, rate)

    def move(self, gradients: list[torch.Tensor], rate: float) -> None:
        with torch.no_grad():
            if self._momentum:
                torch._foreach_mul_(self._velocity, self._momentum)
                torch._foreach_add_(self._velocity, gradients)
                gradients = self._velocity
            torch._foreach_add_(self.parameters, gradients, alpha=-rate)


def norm(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    """Returns the length of all the tensors as one vector, left on their device."""
    return torch.stack([each.float().norm() for each in tensors]).norm()


def device_of(module: nn.Module) -> torch.device:
    return next(module.parameters()).device


def forward(module: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    """Returns float32 logits on the module's device, wherever the inputs are and whatever type the module is."""
    first = next(module.parameters())
    return module(inputs.to(first.device, first.dtype)).float()


def train(
    module: nn.Module, examples: Examples, recipe: Recipe, *, seed: int, progress: Progress | None = None
) -> Metrics:
    """Train in place. The metrics are over the last epoch's batches, each taken before its step.

    A site's own step yields only a loss, so there they are the trained model's on all the examples.
    """
    tally = take_steps(module, examples, recipe, seed=seed, progress=progress)
    return evaluate(module, examples) if recipe.step else tally.metrics()


def take_steps(
    module: nn.Module, examples: Examples, recipe: Recipe, *, seed: int, progress: Progress | None = None
) -> "_Tally":
    """Runs the recipe's epochs and returns the last one's tally. It waits for the device only if the loss is scaled."""
    first = next(module.parameters())
    cast = recipe.cast if first.dtype == torch.float32 else None
    descend = _descent(module, recipe, scaled=cast == torch.float16)
    shuffler = np.random.default_rng(seed)
    per_epoch = math.ceil(len(examples) / recipe.batch_size)
    tally = _Tally()
    with mode(module, training=True), seeded(first.device, seed), _noise_layer(module, recipe.noise):
        for epoch in range(recipe.epochs):
            tally = _Tally()
            order = torch.from_numpy(shuffler.permutation(len(examples))).to(examples.inputs.device)
            for step, rows in enumerate(order.split(recipe.batch_size), start=epoch * per_epoch + 1):
                inputs, labels = examples.batch(rows)
                inputs, labels = inputs.to(first.device, first.dtype), labels.to(first.device)
                with (
                    torch.autocast(first.device.type, cast) if cast else nullcontext(),
                    _running_statistics(module) if len(rows) == 1 else nullcontext(),
                ):
                    if recipe.step:
                        loss = _own_loss(recipe.step(module, inputs, labels))
                    else:
                        loss = tally.add(forward(module, inputs), labels)
                # Every example weighs the same: at the full rate, a last batch of a few would jolt the model.
                share = len(rows) / min(recipe.batch_size, len(examples))
                descend(loss if share == 1 else loss * share)
                if progress:
                    progress(step, recipe.epochs * per_epoch)
    return tally


def _own_loss(loss: object) -> torch.Tensor:
    if not isinstance(loss, torch.Tensor) or loss.numel() != 1 or not loss.requires_grad:
        raise BadInput(
            "The training step must return the batch's loss: a tensor of one number, computed from the model, "
            "without .item(), .detach() or .backward()."
        )
    return loss


def _descent(module: nn.Module, recipe: Recipe, *, scaled: bool) -> Callable[[torch.Tensor], None]:
    """Returns the function that takes one step down a loss. Float16 gradients underflow unless it is `scaled`."""
    if not recipe.optimiser and not scaled:
        return partial(Sgd(module, recipe.momentum).step, rate=recipe.learning_rate, steer=recipe.steer)
    parameters = _trainable(module)
    optimiser = (
        recipe.optimiser(module)
        if recipe.optimiser
        else torch.optim.SGD(parameters, recipe.learning_rate, recipe.momentum)
    )
    if not isinstance(optimiser, torch.optim.Optimizer):
        raise BadInput(f"--optimiser returned {type(optimiser).__name__}. It should return a torch.optim.Optimizer.")
    # The scaler starts afresh each round, and from its usual 65536 it would skip all of a small site's steps.
    scaler = torch.amp.GradScaler(device_of(module).type, init_scale=1024, enabled=scaled)

    def descend(loss: torch.Tensor) -> None:
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
        module.zero_grad()

    return descend


def _trainable(module: nn.Module) -> list[torch.Tensor]:
    parameters: list[torch.Tensor] = [each for each in module.parameters() if each.requires_grad]
    if not parameters:
        raise BadInput("Every layer of the model is frozen. Unfreeze at least one, so that it can train.")
    return parameters


def evaluate(module: nn.Module, examples: Examples) -> Metrics:
    tally = _Tally()
    with mode(module, training=False), torch.no_grad():
        for start in range(0, len(examples), _EVALUATION_BATCH):
            inputs, labels = examples.batch(slice(start, start + _EVALUATION_BATCH))
            outputs = forward(module, inputs)
            tally.add(outputs, labels.to(outputs.device))
    return tally.metrics()


def infer(module: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    """Returns logits in evaluation mode, computed a batch at a time and left on the module's device."""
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

    def add(self, outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Counts a batch, and returns its loss."""
        self._losses.append(cross_entropy(outputs.detach(), labels, reduction="none"))
        self._right.append(outputs.argmax(dim=1) == labels)
        return cross_entropy(outputs, labels)

    def metrics(self) -> Metrics:
        right = torch.cat(self._right)
        return Metrics(torch.cat(self._losses).mean().item(), int(right.sum()) / len(right))


@contextmanager
def _noise_layer(module: nn.Module, deviation: float) -> Iterator[None]:
    """Adds Gaussian noise to the output of the first layer with weights, as PixelDP does (Lecuyer et al., 2019)."""

    def add_noise(layer: nn.Module, inputs: object, output: torch.Tensor | tuple) -> torch.Tensor | tuple:
        if isinstance(output, tuple):  # a recurrent layer's, with its state
            return add_noise(layer, inputs, output[0]), *output[1:]
        return output + deviation * torch.randn_like(output)

    layers = (each for each in module.modules() if list(each.parameters(recurse=False)) and not list(each.children()))
    with next(layers, module).register_forward_hook(add_noise) if deviation else nullcontext():
        yield


@contextmanager
def _running_statistics(module: nn.Module) -> Iterator[None]:
    """Makes BatchNorm use its running statistics, since one example has none of its own."""
    with ExitStack() as stack:
        for layer in module.modules():
            if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                stack.enter_context(mode(layer, training=False))
        yield
