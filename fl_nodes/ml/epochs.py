"""The standard training loop, which every task uses unless it brings its own."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import nn

from fl_core.base.errors import BadInput
from fl_nodes.ml import batches
from fl_nodes.ml.descent import descent
from fl_nodes.ml.models import mode
from fl_nodes.ml.recipe import Recipe

Loss = Callable[[nn.Module, batches.Batch], torch.Tensor]


def run(
    module: nn.Module,
    dataset: Any,
    recipe: Recipe,
    loss_of: Loss,
    collate: batches.Collate,
    optimiser: torch.optim.Optimizer | None,
) -> torch.Tensor:
    """Trains for the recipe's epochs, and returns the last one's mean loss, each batch's taken before its step.

    It waits for the device only if the loss is scaled.
    """
    first, count = next(module.parameters()), len(dataset)
    cast = recipe.cast if first.dtype == torch.float32 else None
    descend = descent(module, optimiser, recipe, scaled=cast == torch.float16)
    sizes = [min(recipe.batch_size, count - start) for start in range(0, count, recipe.batch_size)]
    losses: deque[torch.Tensor] = deque(maxlen=len(sizes))
    with _noise_layer(module, recipe.noise):
        for step, batch in enumerate(
            batches.read(dataset, _shuffled(count, recipe), collate, first.device, recipe.workers)
        ):
            size = sizes[step % len(sizes)]
            with (
                torch.autocast(first.device.type, cast) if cast else nullcontext(),
                _running_statistics(module) if size == 1 else nullcontext(),
            ):
                loss = _checked(loss_of(module, batch))
            losses.append(loss.detach().reshape(()))
            # Every example weighs the same: at the full rate, a last batch of a few would jolt the model.
            descend(loss if size == sizes[0] else loss * (size / sizes[0]))
            if recipe.progress:
                recipe.progress(step + 1, recipe.epochs * len(sizes))
    last = torch.stack(list(losses)).float()
    return (last * last.new_tensor(sizes)).sum() / count


def _shuffled(count: int, recipe: Recipe) -> Iterator[torch.Tensor]:
    """Yields each batch's positions, through all the epochs, so that workers start once a turn."""
    shuffler = np.random.default_rng(recipe.seed)
    for _ in range(recipe.epochs):
        yield from torch.from_numpy(shuffler.permutation(count)).split(recipe.batch_size)


def _checked(loss: object) -> torch.Tensor:
    if not isinstance(loss, torch.Tensor) or loss.numel() != 1 or not loss.requires_grad:
        raise BadInput(
            "The training step must return the batch's loss: a tensor of one number, computed from the model, "
            "without .item(), .detach() or .backward()."
        )
    return loss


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
