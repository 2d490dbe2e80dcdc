"""An ordinary PyTorch model. It knows nothing of the federation."""

import torch
from layers import block
from torch import nn


class SmallNet(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.features = nn.Sequential(block(channels, 8), block(8, 16), nn.AdaptiveAvgPool2d(3))
        self.head = nn.Linear(16 * 3 * 3, classes)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(self.features(images).flatten(1))


def build(input_shape: tuple[int, ...], classes: int) -> nn.Module:
    return SmallNet(input_shape[0], classes)
