"""Shows where in an input a model finds its label, by Grad-CAM (Selvaraju et al., 2017)."""

import torch
from torch import nn
from torch.nn import functional

from fl_nodes.ml.classifier import forward
from fl_nodes.ml.models import device_of
from fl_nodes.watermark.controlled.embed import float_copy


def heat_maps(module: nn.Module, inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Returns maps of [count, height, width], each scaled to at most 1. Without a convolution, the input's gradient."""
    model, device = float_copy(module), device_of(module)
    seen = [inputs.to(device).clone().requires_grad_()]
    convolutions = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d)]
    for last in convolutions[-1:]:
        last.register_forward_hook(lambda layer, given, output: seen.append(output))
    score = forward(model, seen[0]).gather(1, labels.to(device)[:, None]).sum()
    (gradient,) = torch.autograd.grad(score, seen[-1])
    if convolutions:
        coarse = (gradient.mean((2, 3), keepdim=True) * seen[-1].detach().relu()).sum(1, keepdim=True).relu()
        maps = functional.interpolate(coarse, inputs.shape[-2:], mode="bilinear")[:, 0]
    else:
        maps = flattened(gradient.abs())
    return (maps / maps.amax((1, 2), keepdim=True).clamp(min=1e-12)).cpu()


def flattened(inputs: torch.Tensor) -> torch.Tensor:
    """Averages each input over any channels."""
    return inputs.reshape(len(inputs), -1, *inputs.shape[-2:]).mean(1)


def likeness(first: torch.Tensor, second: torch.Tensor) -> float:
    """Returns the mean correlation of two models' maps."""
    one, other = (maps.flatten(1) - maps.flatten(1).mean(1, keepdim=True) for maps in (first, second))
    return float(functional.cosine_similarity(one, other).mean())
