"""The inputs on which marking holds a model's answers in place. They never leave the site."""

from collections.abc import Callable

import torch
from torch.nn import functional

from fl_nodes.data import Examples
from fl_nodes.ml.batches import Batch
from fl_nodes.ml.models import CPU
from fl_nodes.ml.task_data import Items
from fl_nodes.watermark.controlled.interface import ModelInterface
from fl_nodes.watermark.controlled.task_inputs import inputs_in

Anchors = Callable[[int, torch.Generator], Batch]  # draws a batch of that many inputs

_BALANCE = 0.7  # 0 draws the classes as the site holds them, and 1 evenly
_MIX = 0.4
_WARP = 0.045  # the most that is added to each entry of an image's affine matrix


def anchors_of(examples: Examples | Items, interface: ModelInterface) -> Anchors:
    """Draws anchors from a site's records. A task's items are taken as they are, since they may not bear mixing."""
    if isinstance(examples, Examples):
        return mixtures_of(examples)

    def draw(count: int, generator: torch.Generator) -> Batch:
        rows = torch.randint(len(examples), [count], generator=generator).tolist()
        like = interface.random_inputs([bytes(32)], CPU)
        return inputs_in(examples.task.collate([examples[row] for row in rows]), like)

    return draw


def mixtures_of(examples: Examples) -> Anchors:
    """Draws the site's examples mixed in pairs, and images varied too, so that they stand in for other sites'."""
    labels = examples.labels.cpu()
    bounds = (labels.bincount().double()[labels] ** -_BALANCE).cumsum(dim=0)

    def draw(count: int, generator: torch.Generator) -> torch.Tensor:
        rows = torch.searchsorted(bounds, torch.rand(2 * count, generator=generator).double() * bounds[-1])
        first, second = examples.batch(rows)[0].chunk(2)
        mix = torch.rand(count, *[1] * (first.ndim - 1), generator=generator) * _MIX
        mixed = first.lerp(second, mix.to(first.device))
        return _varied(mixed, generator) if mixed.ndim == 4 else mixed

    return draw


def _varied(images: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Mirrors about half of the images, and turns, stretches, shears and shifts those a little."""
    change = (torch.rand(len(images), 2, 3, generator=generator) * 2 - 1) * _WARP
    change[:, 0, 0] -= 2
    chosen = torch.rand(len(images), 1, 1, generator=generator) < 0.5
    matrices = (torch.eye(2, 3) + chosen * change).to(images.device)
    grid = functional.affine_grid(matrices, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
