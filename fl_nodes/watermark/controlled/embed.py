"""The update that teaches the global model a leaver's marks and keeps its controls wrong.

The work is done on a float32 copy in evaluation mode, so the caller's module is untouched, small steps
survive in a narrow type, and no probe reaches BatchNorm's statistics.
"""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from fl_nodes.data import Examples
from fl_nodes.ml.models import Weights, to_array, to_tensor
from fl_nodes.ml.training_loop import Progress, Sgd, device_of, forward, infer, norm
from fl_nodes.watermark.controlled.make_probes import margins
from fl_nodes.watermark.controlled.patterns import mirror, warp
from fl_nodes.watermark.probes import CannotMark, Probes, or_cannot_mark
from fl_nodes.watermark.schedule import Pace

_STEPS = 128
_PROBE_BATCH = 50
_ANCHOR_BATCH = 64
_ANCHORS = 2048
_ANCHOR_BYTES = 256 << 20
_ANCHOR_BALANCE = 0.7  # 0 draws the classes as the site holds them, and 1 evenly
_ANCHOR_MIX = 0.4
_ANCHOR_WARP = 0.3
_ANCHOR_WEIGHT = 8
_TEMPERATURE = 3  # at 1, an answer that the model is sure of would hold nothing in place
_RATE = 0.02
_MOMENTUM = 0.9
_CLIP = 5


@or_cannot_mark()
def marking_update(
    module: nn.Module,
    examples: Examples,
    probes: Probes,
    marks: Sequence[bool],
    ordinary: Weights,
    *,
    pace: Pace,
    seed: int,
    progress: Progress | None = None,
) -> Weights:
    """As much of `ordinary` as the pace keeps, with the mark added, from the base model in `module`.

    Over the trainable parameters it is at most `pace.limit` times as long as `ordinary`. Its buffers owe
    nothing to the mark.
    """
    student = float_copy(module)
    trainable = trainable_in(student)
    learnt = [to_tensor(ordinary[name]) for name in trainable]
    sizes = pace.sizes(float(norm(learnt)))
    base = {
        name: parameter.detach() + sizes.ahead * step.to(parameter)
        for (name, parameter), step in zip(trainable.items(), learnt, strict=True)
    }
    student.load_state_dict(base, strict=False)

    def moved() -> list[torch.Tensor]:
        return [parameter.detach() - base[name] for name, parameter in trainable.items()]

    optimiser = Sgd(student, _MOMENTUM)
    generator = torch.Generator().manual_seed(seed % 2**64)
    for step, loss in enumerate(_losses(student, examples, probes, marks, generator)):
        optimiser.step(loss, _RATE * min(1, 2 * (1 - step / _STEPS)), _CLIP)
        steps = moved()
        kept = _fraction_within(steps, sizes.reach)
        for (name, parameter), change in zip(trainable.items(), steps, strict=True):
            parameter.detach().copy_(base[name] + kept * change)
        if progress:
            progress(step + 1, _STEPS)

    steps = [sizes.ordinary * step + sizes.gain * change.cpu() for step, change in zip(learnt, moved(), strict=True)]
    require_finite(steps)
    kept = _fraction_within(steps, sizes.longest)
    marking = {
        name: to_array(kept * change).astype(ordinary[name].dtype)
        for name, change in zip(trainable, steps, strict=True)
    }
    # Krum's distances and the clipped length take in BatchNorm's statistics too.
    rest = {
        name: (sizes.ordinary * step).astype(step.dtype)
        for name, step in ordinary.items()
        if name not in marking and step.ndim and step.dtype.kind not in "iub"
    }
    return {**ordinary, **rest, **marking}


def trainable_in(module: nn.Module) -> dict[str, nn.Parameter]:
    """A tied parameter is there under each of its names, as it is in an update."""
    return {name: each for name, each in module.named_parameters(remove_duplicate=False) if each.requires_grad}


def require_finite(changes: Sequence[torch.Tensor]) -> None:
    if not norm(changes).isfinite():
        raise CannotMark("training on this model gave values that are not finite")


def float_copy(module: nn.Module) -> nn.Module:
    student = copy.deepcopy(module).float().eval()
    for layer in student.modules():
        if isinstance(layer, nn.RNNBase):  # cuDNN gives a recurrent layer's gradient only in training mode
            layer.dropout = 0.0
            layer.train()
    return student


def _fraction_within(change: Sequence[torch.Tensor], radius: float) -> torch.Tensor:
    return (radius / norm(change).clamp(min=1e-12)).clamp(max=1)


def _losses(
    student: nn.Module, examples: Examples, probes: Probes, marks: Sequence[bool], generator: torch.Generator
) -> Iterator[torch.Tensor]:
    """Each step's loss: marks right, controls wrong, and the base model's answers on the leaver's data."""
    device = device_of(student)
    inputs, labels = to_tensor(probes.inputs).to(device), to_tensor(probes.labels).to(device)
    sides = to_tensor(np.where(marks, 1, -1)).to(device)
    anchors = _anchors(examples, generator)
    before = (infer(student, anchors) / _TEMPERATURE).log_softmax(dim=1)
    anchors = anchors.to(device)
    probe_rows = _batches(len(inputs), _PROBE_BATCH, generator).to(device)
    anchor_rows = _batches(len(anchors), _ANCHOR_BATCH, generator).to(device)
    for asked, held in zip(probe_rows, anchor_rows, strict=True):
        outputs = forward(student, torch.cat([inputs[asked], anchors[held]]))
        lead = sides[asked] * margins(outputs[: len(asked)], labels[asked])
        now = (outputs[len(asked) :] / _TEMPERATURE).log_softmax(dim=1)
        drift = functional.kl_div(now, before[held], reduction="batchmean", log_target=True)
        yield functional.softplus(-lead).mean() + _ANCHOR_WEIGHT * _TEMPERATURE**2 * drift


def _anchors(examples: Examples, generator: torch.Generator) -> torch.Tensor:
    """The leaver's examples, mixed and varied so as to stand in for other sites' too. They never leave it."""
    labels = examples.labels.cpu()
    chances = labels.bincount().float()[labels] ** -_ANCHOR_BALANCE
    count = min(_ANCHORS, _ANCHOR_BYTES // examples.batch(slice(1))[0].nbytes)
    drawn = examples.batch(torch.multinomial(chances, count, replacement=True, generator=generator))[0]
    mix = torch.rand(len(drawn), *[1] * (drawn.ndim - 1), generator=generator) * _ANCHOR_MIX
    plain, varied = drawn.lerp(drawn.roll(1, dims=0), mix.to(drawn.device)).chunk(2)
    return torch.cat([plain, warp(mirror(varied), _ANCHOR_WARP, generator)])


def _batches(count: int, size: int, generator: torch.Generator) -> torch.Tensor:
    """A row of indices for each step, in shuffled passes."""
    passes = [torch.randperm(count, generator=generator) for _ in range(_STEPS * size // count + 1)]
    return torch.cat(passes)[: _STEPS * size].view(_STEPS, size)
