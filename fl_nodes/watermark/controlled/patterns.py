"""The parts of the watermark that depend on an input's shape: how it is varied, and what pattern it gets.

An input of three dimensions is an image, [channels, height, width]. Any other is left unwarped. One of two
dimensions, such as a sound's features, gets an image's pattern, and the rest get one value by value. Random
numbers are drawn on the CPU, so a seed means the same on every device.
"""

import torch
from torch.nn import functional

from fl_core.messages.predictions import MAX_MAGNITUDE

_CELLS = 10  # along each side of a pattern, whatever the size of the image
_LIT = 0.25  # the share of cells that are ones; sparse patterns overlap less, and are easier to tell apart
_BEYOND = 3  # how far a pattern reaches past the means at either end, in widths of their range
_SPOT_CELLS = 7
_SPOT_LIT = 0.1
_SPOT_HEIGHT = 4  # in widths of the means' range
_SPECKLE = 0.35  # likewise


def warp(inputs: torch.Tensor, strength: float, generator: torch.Generator) -> torch.Tensor:
    """Turn, stretch, shear and shift each image; at strength 1, by up to about a tenth of its side."""
    if inputs.ndim != 4:
        return inputs
    change = (torch.rand(len(inputs), 2, 3, generator=generator) * 2 - 1) * 0.15 * strength
    matrices = (torch.eye(2, 3) + change).to(inputs.device)
    grid = functional.affine_grid(matrices, list(inputs.shape), align_corners=False)
    return functional.grid_sample(inputs, grid, padding_mode="border", align_corners=False)


def mirror(inputs: torch.Tensor) -> torch.Tensor:
    return inputs.flip(-1) if inputs.ndim == 4 else inputs


def shades(means: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """What a pattern's zeros and ones stand for. Each channel or column has a range of its own."""
    own = 1 if means.ndim == 4 else means.ndim - 1
    others = [axis for axis in range(means.ndim) if axis != own]
    low, high = means.amin(others, keepdim=True), means.amax(others, keepdim=True)
    # A pattern is unlike any picture, but may be much like a row. Probes among real rows are hard to teach apart.
    beyond = 0 if means.ndim == 4 else (high - low) * _BEYOND
    return low - beyond, high + beyond


def patterns(like: torch.Tensor, means: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """A random pattern of the two shades for each input."""
    low, high = shades(means)
    return low + (high - low) * _cells(like, generator)


def spots(like: torch.Tensor, means: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """For images, a few very bright cells on a blank ground; for other inputs, their usual patterns.

    A model of few classes has few features, so to it the usual patterns look much alike, and one round of
    others' training carries them all across its boundary together. These differ more than they drift.
    """
    if like.ndim != 4:
        return patterns(like, means, generator)
    low, high = shades(means)
    ground = torch.zeros_like(low).clamp(low, high)
    bright = (ground + _SPOT_HEIGHT * (high - low)).clamp(max=MAX_MAGNITUDE)
    return ground.lerp(bright, _cells(like, generator, _SPOT_CELLS, _SPOT_LIT))


def speckle(inputs: torch.Tensor, means: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Lighten some cells of each image and darken others."""
    if inputs.ndim != 4:
        return inputs
    return inputs + _SPECKLE * (patterns(inputs, means, generator) - patterns(inputs, means, generator))


def _cells(like: torch.Tensor, generator: torch.Generator, side: int = _CELLS, lit: float = _LIT) -> torch.Tensor:
    """Random zeros and ones in the shape of the inputs."""
    if like.ndim == 3:
        return _cells(like[:, None], generator, side, lit)[:, 0]
    if like.ndim != 4:
        return (torch.rand(like.shape, generator=generator) < lit).to(like)
    count, channels, height, width = like.shape
    cells = (torch.rand(count, channels, side, side, generator=generator) < lit).to(like)
    return functional.interpolate(cells, size=(height, width))
