"""The parts of the watermark that depend on an input's shape: how it is varied, and what pattern it gets.

An input of three dimensions is an image, [channels, height, width]. Any other is left unwarped and gets a
pattern value by value. Random numbers are drawn on the CPU, so a seed means the same on every device.
"""

import torch
from torch.nn import functional

_CELLS = 10  # along each side of a pattern, whatever the size of the image
_LIT = 0.25  # the share of cells that are ones; sparse patterns overlap less, and are easier to tell apart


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


def patterns(like: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """A random pattern of zeros and ones for each input."""
    if like.ndim != 4:
        return (torch.rand(like.shape, generator=generator) < _LIT).to(like)
    count, channels, height, width = like.shape
    cells = (torch.rand(count, channels, _CELLS, _CELLS, generator=generator) < _LIT).to(like)
    return functional.interpolate(cells, size=(height, width))
