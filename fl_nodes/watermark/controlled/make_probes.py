"""Making a leaver's probes and references, before the coin is tossed.

The records are put into disjoint groups, and everything made here is made from the groups' means. No
combination of the inputs that the server sees can therefore single out a record.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from fl_core.messages.predictions import MAX_MAGNITUDE
from fl_nodes.data import Examples
from fl_nodes.ml.models import mode
from fl_nodes.ml.training_loop import device_of, forward, infer
from fl_nodes.watermark.controlled.patterns import patterns, shades, speckle, spots, warp
from fl_nodes.watermark.probes import CannotMark, Probes, or_cannot_mark

GROUP = 16
MAX_BYTES = 512 << 20  # of probes and references, which the journal keeps as one value
_GROUPS_PER_CLASS = 32
_PROBES = 400
_FEW_CLASSES = 4
_PATTERN_WEIGHT = 0.8
_PATTERNS_TRIED = 20
_REFERENCES = 200
_REFERENCES_TRIED = 1000
_REFERENCE_CLASSES = 3  # at least, where the data has as many
_STAND_INS, _STAND_IN_STEPS = 16, 25
_RECOGNISED = 0.75  # of the means, below which they are too faint a likeness to serve as references
_SHARPENED, _SHARPENING_STEPS = 40, 10
_STRIDE = 0.03  # the root mean square of a step, in widths of the means' range


@dataclass(frozen=True)
class _Means:
    inputs: torch.Tensor
    labels: torch.Tensor  # on the CPU

    def draw(self, count: int, generator: torch.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        """Means and their labels, taking the classes in turn."""
        classes = self.labels.unique()
        labels = classes[torch.arange(count) % len(classes)]
        rows = torch.multinomial((labels[:, None] == self.labels).float(), 1, generator=generator)[:, 0]
        return self.inputs[rows], labels.to(self.inputs.device)

    def recognised(self, module: nn.Module) -> float:
        return (infer(module, self.inputs).argmax(dim=1).cpu() == self.labels).float().mean().item()


@or_cannot_mark()
def make_probes(module: nn.Module, examples: Examples, *, seed: int) -> Probes:
    """Probes on which the global model in `module` is undecided, and references that it is sure of."""
    generator = torch.Generator().manual_seed(seed % 2**64)
    require_room(_PROBES + _REFERENCES, examples)
    means = _group_means(examples, device_of(module), generator)
    outputs = infer(module, means.inputs)
    if not outputs.isfinite().all():
        raise CannotMark("the global model's outputs are not finite")
    inputs, labels = _probes(module, means, spots if outputs.shape[1] <= _FEW_CLASSES else patterns, generator)
    if len(means.labels.unique()) == 1:
        means = _with_stand_ins(module, means, generator)
    elif means.inputs.ndim == 4 and means.recognised(module) < _RECOGNISED:  # means of photographs are a blur
        means = _pushed(module, *means.draw(_SHARPENED, generator), _SHARPENING_STEPS, generator)
    references, reference_labels = _references(module, means, generator)
    require_askable(inputs, references)
    return Probes(*(part.cpu().numpy() for part in (inputs, labels, references, reference_labels)))


def require_room(count: int, like: Examples) -> None:
    if (size := count * like.batch(slice(1))[0].nbytes) > MAX_BYTES:
        raise CannotMark(f"probes of this shape would take {size >> 20:,} MB, and a node keeps {MAX_BYTES >> 20}")


def require_askable(*parts: torch.Tensor) -> None:
    if not all(part.abs().max() <= MAX_MAGNITUDE for part in parts):
        raise CannotMark(
            f"the probes would hold values beyond ±{MAX_MAGNITUDE:,.0f}, which the prediction service refuses"
        )


def margins(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """By how much the label's logit leads the best of the others. Below zero, the answer is wrong."""
    own = labels[:, None]
    return outputs.gather(1, own)[:, 0] - outputs.scatter(1, own, -torch.inf).amax(dim=1)


def _group_means(examples: Examples, device: torch.device, generator: torch.Generator) -> _Means:
    order = torch.randperm(len(examples), generator=generator)
    shuffled_labels = examples.labels.cpu()[order]
    means, labels = [], []
    for label in shuffled_labels.unique().tolist():
        members = examples.subset(order[shuffled_labels == label][: GROUP * _GROUPS_PER_CLASS])
        # A mean of copies of one record would be that record.
        distinct = list({mark: row for row, mark in enumerate(members.fingerprints())}.values())
        if len(distinct) >= GROUP:
            for group in np.array_split(distinct, len(distinct) // GROUP):
                means.append(members.batch(group)[0].mean(dim=0))
                labels.append(label)
    if not means:
        raise CannotMark(f"a watermark needs a class with at least {GROUP} different examples, and this data has none")
    return _Means(torch.stack(means).to(device), torch.tensor(labels))


def _probes(
    module: nn.Module, means: _Means, paint: Callable[..., torch.Tensor], generator: torch.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    plain, labels = means.draw(_PROBES, generator)
    plain = warp(plain, 1.0, generator)
    best, best_distance = plain, torch.full((_PROBES,), torch.inf, device=plain.device)
    for _ in range(_PATTERNS_TRIED):
        tried = plain.lerp(paint(plain, means.inputs, generator), _PATTERN_WEIGHT)
        distance = margins(infer(module, tried), labels).abs()
        better = distance < best_distance
        best = torch.where(better.view(-1, *[1] * (plain.ndim - 1)), tried, best)
        best_distance = distance.minimum(best_distance)
    return best, labels


def _with_stand_ins(module: nn.Module, means: _Means, generator: torch.Generator) -> _Means:
    """Adds a second class, pushed out of the only one.

    With references of one class, a model that always gave that answer would pass for sound.
    """
    inputs, own = means.draw(_STAND_INS, generator)
    runner_up = infer(module, inputs).scatter(1, own[:, None], -torch.inf).mean(dim=0).argmax()
    others = _pushed(module, inputs, runner_up.expand(len(inputs)), _STAND_IN_STEPS, generator)
    if min(means.recognised(module), others.recognised(module)) < 0.5:
        raise CannotMark(
            f"only one class has at least {GROUP} different examples, "
            "and no inputs could be made from them that the model tells apart from it"
        )
    return _Means(torch.cat([means.inputs, others.inputs]), torch.cat([means.labels, others.labels]))


def _pushed(
    module: nn.Module, inputs: torch.Tensor, labels: torch.Tensor, steps: int, generator: torch.Generator
) -> _Means:
    """Moved, within their range, so that the model gives them these labels however they are warped."""
    low, high = shades(inputs)
    stride = _STRIDE * (high - low) * inputs[0].numel() ** 0.5
    # cuDNN gives a recurrent layer's gradient only in training mode.
    with mode(module, training=False), torch.backends.cudnn.flags(enabled=False):
        for _ in range(steps):
            lead = margins(forward(module, warp(inputs.requires_grad_(), 1.0, generator)), labels)
            slope = torch.autograd.grad(lead.sum(), inputs)[0] * (high - low)
            inputs = (inputs.detach() + stride * functional.normalize(slope.flatten(1)).view_as(slope)).clamp(low, high)
    return _Means(inputs, labels.cpu())


def _references(module: nn.Module, means: _Means, generator: torch.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    tried, labels = means.draw(_REFERENCES_TRIED, generator)
    tried = warp(tried, 0.5, generator)
    if len(labels.unique()) == 2:  # even an untrained model may part two tight clusters by chance
        tried = speckle(tried, means.inputs, generator)
    surest = margins(infer(module, tried), labels).argsort(descending=True)
    # Left to itself the easiest class would fill every place, and say nothing of the others.
    seen = functional.one_hot(labels[surest].unique(return_inverse=True)[1])
    places = (seen.cumsum(dim=0) * seen).sum(dim=1)
    kept = surest[places <= _REFERENCES // min(seen.shape[1], _REFERENCE_CLASSES)][:_REFERENCES]
    return tried[kept], labels[kept]
