"""Takes steps down a loss, by the federation's SGD or by a task's own optimiser."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import nn
from torch.optim.sgd import sgd

from fl_core.base.errors import BadInput
from fl_nodes.ml.models import device_of
from fl_nodes.ml.recipe import Recipe, Steer


class Sgd:
    """SGD with momentum, by torch.optim's function. Its class first imports the compiler, which takes seconds."""

    def __init__(self, module: nn.Module, momentum: float) -> None:
        self.parameters = trainable(module)
        self._momentum = momentum
        self._velocity: list[torch.Tensor | None] = [
            torch.zeros_like(each) if momentum else None for each in self.parameters
        ]

    def step(self, loss: torch.Tensor, rate: float, steer: Steer | None = None) -> None:
        loss.backward()
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in self.parameters]
        for each in self.parameters:
            each.grad = None
        self.move(steer(gradients) if steer else gradients, rate)

    def move(self, gradients: list[torch.Tensor], rate: float) -> None:
        with torch.no_grad():
            sgd(
                self.parameters,
                gradients,
                self._velocity,
                has_sparse_grad=any(each.is_sparse for each in gradients),
                foreach=True,
                weight_decay=0,
                momentum=self._momentum,
                lr=rate,
                dampening=0,
                nesterov=False,
                maximize=False,
            )


def descent(
    module: nn.Module, optimiser: torch.optim.Optimizer | None, recipe: Recipe, *, scaled: bool
) -> Callable[[torch.Tensor], None]:
    """Returns the function that takes one step down a loss. Float16 gradients underflow unless it is `scaled`."""
    module.zero_grad()
    if optimiser is None and not scaled:
        return partial(Sgd(module, recipe.momentum).step, rate=recipe.learning_rate, steer=recipe.steer)
    parameters = trainable(module)
    chosen = torch.optim.SGD(parameters, recipe.learning_rate, recipe.momentum) if optimiser is None else optimiser
    require_optimiser(chosen, "The task's optimiser()")
    # The scaler starts afresh each round, and from its usual 65536 it would skip all of a small site's steps.
    scaler = torch.amp.GradScaler(device_of(module).type, init_scale=1024, enabled=scaled)

    def descend(loss: torch.Tensor) -> None:
        scaler.scale(loss).backward()
        scaler.step(chosen)
        scaler.update()
        chosen.zero_grad()
        module.zero_grad()

    return descend


def require_optimiser(returned: object, source: str) -> None:
    if not isinstance(returned, torch.optim.Optimizer):
        raise BadInput(f"{source} returned {type(returned).__name__}. It should return a torch.optim.Optimizer.")


def trainable(module: nn.Module) -> list[torch.Tensor]:
    parameters: list[torch.Tensor] = [each for each in module.parameters() if each.requires_grad]
    if not parameters:
        raise BadInput("Every layer of the model is frozen. Unfreeze at least one, so that it can train.")
    return parameters


def norm(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    """Returns the length of all the tensors as one vector, left on their device."""
    return torch.stack([each.float().norm() for each in tensors]).norm()
