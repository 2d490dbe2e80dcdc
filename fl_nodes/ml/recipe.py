"""What a task is told about the round that it trains for, and what it reports back."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from fl_core.base.errors import BadInput

Progress = Callable[[int, int], None]  # steps done, steps in all
Steer = Callable[[list[torch.Tensor]], list[torch.Tensor]]  # from the gradients to what is descended in their place


@dataclass(frozen=True)
class Recipe:
    """The settings of one turn's local training. A task's methods get it as `round`."""

    epochs: int
    batch_size: int
    learning_rate: float
    momentum: float
    position: int = 1  # of the round on the model's line, from 1. It goes back with a rollback.
    config: Mapping[str, Any] = field(default_factory=dict)  # the federation's, as it stood when the round opened
    workers: int = 0  # processes that read the data set
    cast: torch.dtype | None = None  # for mixed precision
    seed: int = 0
    noise: float = 0  # the standard deviation of PixelDP's noise layer
    steer: Steer | None = None  # only without an optimiser, and not in float16
    progress: Progress | None = None


@dataclass(frozen=True)
class Metrics:
    """The loss and the accuracy of a turn's training. A task need not have either."""

    loss: float | None
    accuracy: float | None  # from 0 to 1

    @classmethod
    def of(cls, figures: Mapping[str, float]) -> "Metrics":
        """Picks the two from a task's figures. A loss that is not a number counts as infinite."""
        loss, accuracy = figures.get("loss"), figures.get("accuracy")
        if accuracy is not None and not 0 <= accuracy <= 1:
            raise BadInput(f"The task gave the accuracy {accuracy}. Give a share from 0 to 1, or use another name.")
        return cls(loss if loss is None or math.isfinite(loss) else math.inf, accuracy)


def as_figures(returned: object, method: str) -> dict[str, float]:
    """Returns what a task's `train` or `evaluate` gave as plain numbers. Nothing at all means no figures."""
    if returned is None:
        return {}
    if not isinstance(returned, Mapping):
        raise BadInput(f"The task's {method}() returned {type(returned).__name__}. It should return {{'loss': ...}}.")
    return {str(name): float(each.detach() if torch.is_tensor(each) else each) for name, each in returned.items()}
