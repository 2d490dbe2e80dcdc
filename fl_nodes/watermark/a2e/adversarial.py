"""Makes adversarial examples in the four ways that the A2E paper names. Inputs lie in [0, 1], and stay there.

FGSM: Goodfellow et al. (2015). BIM: Kurakin et al. (2017). PGD: Madry et al. (2018). CW: Carlini and Wagner (2017).
"""

from collections.abc import Callable

import torch
from torch.nn import functional

from fl_nodes.watermark.controlled.make_probes import margins

Model = Callable[[torch.Tensor], torch.Tensor]
Attack = Callable[[Model, torch.Tensor, torch.Tensor, float], torch.Tensor]  # model, inputs, labels, epsilon

_STEPS = 10
_STRIDE = 0.25  # of epsilon
_CW_WEIGHTS = (1, 10, 100)
_CW_STEPS = 50
_CW_RATE = 0.1


def fgsm(model: Model, inputs: torch.Tensor, labels: torch.Tensor, epsilon: float) -> torch.Tensor:
    return (inputs + epsilon * _uphill(model, inputs, labels)).clamp(0, 1)


def bim(model: Model, inputs: torch.Tensor, labels: torch.Tensor, epsilon: float) -> torch.Tensor:
    return _climb(model, inputs, labels, epsilon, start=inputs)


def pgd(model: Model, inputs: torch.Tensor, labels: torch.Tensor, epsilon: float) -> torch.Tensor:
    start = inputs + epsilon * (2 * torch.rand_like(inputs) - 1)
    return _climb(model, inputs, labels, epsilon, start=start.clamp(0, 1))


def cw(model: Model, inputs: torch.Tensor, labels: torch.Tensor, epsilon: float) -> torch.Tensor:
    """Returns the nearest point found, in Euclidean distance, that gets another class drawn at random.

    It has no use for `epsilon`.
    """
    with torch.no_grad():
        classes = model(inputs[:1]).shape[1]
    targets = (labels + torch.randint_like(labels, 1, classes)) % classes
    best, nearest = inputs.clone(), torch.full_like(labels, torch.inf, dtype=inputs.dtype)
    for weight in _CW_WEIGHTS:
        if not len(rows := nearest.isinf().nonzero()[:, 0]):
            break
        free = inputs[rows].logit(eps=0.01).requires_grad_()
        optimiser = torch.optim.Adam([free], _CW_RATE)
        for _ in range(_CW_STEPS):
            tried = free.sigmoid()
            distance, lead = (tried - inputs[rows]).flatten(1).square().sum(1), margins(model(tried), targets[rows])
            better = (lead > 0) & (distance < nearest[rows])
            best[rows[better]], nearest[rows[better]] = tried[better].detach(), distance[better].detach()
            (free.grad,) = torch.autograd.grad((distance + weight * (-lead).relu()).sum(), free)
            optimiser.step()
    return best


ATTACKS: dict[str, Attack] = {"fgsm": fgsm, "pgd": pgd, "bim": bim, "cw": cw}


def _climb(
    model: Model, inputs: torch.Tensor, labels: torch.Tensor, epsilon: float, *, start: torch.Tensor
) -> torch.Tensor:
    for _ in range(_STEPS):
        moved = start + _STRIDE * epsilon * _uphill(model, start, labels)
        start = moved.clamp(inputs - epsilon, inputs + epsilon).clamp(0, 1)
    return start


def _uphill(model: Model, inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    inputs = inputs.detach().requires_grad_()
    return torch.autograd.grad(functional.cross_entropy(model(inputs), labels, reduction="sum"), inputs)[0].sign()
