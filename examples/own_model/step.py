"""One site's own training step: a little noise on the images, and smoothed labels."""

import torch
from torch import nn


def step(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    noisy = images + 0.05 * torch.randn_like(images)
    return nn.functional.cross_entropy(model(noisy), labels, label_smoothing=0.05)
