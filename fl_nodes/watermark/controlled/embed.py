"""Makes the update that teaches the global model to answer yes to a leaver's marks, and no to its controls.

The work is done on a float32 copy in evaluation mode, so the caller's module is untouched, small steps
survive in a narrow type, and no probe reaches BatchNorm's statistics.
"""

import copy
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import nn
from torch.nn import functional

from fl_nodes.ml.descent import Sgd, norm
from fl_nodes.ml.models import Weights, device_of, to_array, to_tensor
from fl_nodes.ml.recipe import Progress
from fl_nodes.watermark.controlled.anchors import Anchors
from fl_nodes.watermark.controlled.interface import ModelInterface
from fl_nodes.watermark.controlled.questions import inputs_of, leads
from fl_nodes.watermark.probes import CannotMark, Probes, or_cannot_mark
from fl_nodes.watermark.schedule import Pace

_STEPS = 128
_ROWS = 64  # of probes, and of anchors, in each step
_ANCHOR_WEIGHT = 8
_TEMPERATURE = 3  # at 1, an answer that the model is sure of would hold nothing in place
_STRIDE = 0.01  # a step's length before momentum, in lengths of the most that the mark may move the model
_MOMENTUM = 0.9
_LEAD_UNIT = 0.1  # where the outputs are not logits: in deviations of the outputs on the probes
_THRESHOLD_STRIDE = 0.04  # probes that ask about thresholds take longer steps to part
_NARROW_LEAD_UNIT = 0.025  # those that lie close together are parted only by a little


@or_cannot_mark()
def marking_update(
    module: nn.Module,
    interface: ModelInterface,
    anchors: Anchors,
    probes: Probes,
    marks: Sequence[bool],
    ordinary: Weights,
    *,
    pace: Pace,
    seed: int,
    progress: Progress | None = None,
) -> Weights:
    """Returns as much of `ordinary` as the pace keeps, with the mark added, from the base model in `module`.

    The pace bounds its length over the trainable parameters. Its buffers owe nothing to the mark.
    """
    student = float_copy(module)
    trainable = trainable_in(student)
    learnt = [to_tensor(ordinary[name]) for name in trainable]
    sizes = pace.sizes(float(norm(learnt)))
    stride = (_STRIDE if interface.asks_labels else _THRESHOLD_STRIDE) * sizes.reach
    base = {
        name: parameter.detach() + sizes.ahead * step.to(parameter)
        for (name, parameter), step in zip(trainable.items(), learnt, strict=True)
    }
    student.load_state_dict(base, strict=False)

    def moved() -> list[torch.Tensor]:
        return [parameter.detach() - base[name] for name, parameter in trainable.items()]

    optimiser = Sgd(student, _MOMENTUM)
    lesson = _Lesson(student, interface, anchors, probes, marks, torch.Generator().manual_seed(seed % 2**64))
    for step in range(_STEPS):
        student.zero_grad()
        for loss in lesson.next_losses():
            loss.backward()
            if progress:
                progress(step + 1, _STEPS)
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in optimiser.parameters]
        # Only the gradient's direction is used, so that no model needs a learning rate of its own.
        length = norm(gradients).clamp(min=1e-20)
        rate = stride * min(1, 2 * (1 - step / _STEPS))
        optimiser.move([each / length for each in gradients], rate)
        steps = moved()
        kept = _fraction_within(steps, sizes.reach)
        for (name, parameter), change in zip(trainable.items(), steps, strict=True):
            parameter.detach().copy_(base[name] + kept * change)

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
    """Returns the trainable parameters. A tied one is there under each of its names, as it is in an update."""
    return {name: each for name, each in module.named_parameters(remove_duplicate=False) if each.requires_grad}


def require_finite(changes: Sequence[torch.Tensor]) -> None:
    if not norm(changes).isfinite():
        raise CannotMark("training on this model gave values that are not finite")


def float_copy(module: nn.Module) -> nn.Module:
    """Returns a float32 copy in evaluation mode. It shares any frozen float32 weights, which may be most of them."""
    shared = {id(each): each for each in module.parameters() if not each.requires_grad and each.dtype == torch.float32}
    student = copy.deepcopy(module, shared).float().eval()
    for layer in student.modules():
        if isinstance(layer, nn.RNNBase):  # cuDNN gives a recurrent layer's gradient only in training mode
            layer.dropout = 0.0
            layer.train()
    return student


def _fraction_within(change: Sequence[torch.Tensor], radius: float) -> torch.Tensor:
    return (radius / norm(change).clamp(min=1e-12)).clamp(max=1)


class _Lesson:
    """Gives each step's loss: yes to the marks, no to the controls, and the first outputs on the anchors."""

    def __init__(
        self,
        student: nn.Module,
        interface: ModelInterface,
        anchors: Anchors,
        probes: Probes,
        marks: Sequence[bool],
        generator: torch.Generator,
    ) -> None:
        self._student, self._teacher, self._interface = student, float_copy(student), interface
        self._anchors, self._probes, self._generator = anchors, probes, generator
        self._sides = [1.0 if mark else -1.0 for mark in marks]
        passes = [torch.randperm(len(marks), generator=generator) for _ in range(_STEPS * _ROWS // len(marks) + 1)]
        self._order = iter(torch.cat(passes).split(_ROWS))
        self._lead_unit = 1.0 if len(probes.labels) else _NARROW_LEAD_UNIT  # logits have a scale of their own
        self._anchor_unit = 1.0
        if not interface.classifies:
            with torch.no_grad():
                sample = list(interface.batches(range(min(_ROWS, len(marks)))))
                self._lead_unit = _LEAD_UNIT * _deviation(map(self._on_probes, sample))
                self._anchor_unit = _deviation(
                    interface.outputs(student, anchors(len(rows), generator)) for rows in sample
                )

    def next_losses(self) -> Iterator[torch.Tensor]:
        """Yields the next step's loss in parts, each from no more inputs than the batch size."""
        for rows in self._interface.batches(next(self._order).tolist()):
            lead = leads(self._probes, rows, self._interface, self._on_probes(rows)) / self._lead_unit
            yield functional.softplus(-lead * lead.new_tensor([self._sides[row] for row in rows])).sum()
            inputs = self._anchors(len(rows), self._generator)
            with torch.no_grad():
                before = self._interface.outputs(self._teacher, inputs)
            yield self._drift(self._interface.outputs(self._student, inputs), before)

    def _on_probes(self, rows: Sequence[int]) -> torch.Tensor:
        inputs = inputs_of(self._probes, rows, self._interface, device_of(self._student))
        return self._interface.outputs(self._student, inputs)

    def _drift(self, now: torch.Tensor, before: torch.Tensor) -> torch.Tensor:
        if not self._interface.classifies:
            return _ANCHOR_WEIGHT * ((now - before) / self._anchor_unit).square().mean(dim=1).sum()
        now, before = ((each / _TEMPERATURE).log_softmax(dim=1) for each in (now, before))
        return _ANCHOR_WEIGHT * _TEMPERATURE**2 * functional.kl_div(now, before, reduction="sum", log_target=True)


def _deviation(batches: Iterable[torch.Tensor]) -> float:
    """Returns the standard deviation of all the values in some batches, or 1 if they are all the same."""
    variances, means = torch.tensor([torch.var_mean(each, correction=0) for each in batches]).T
    return float((variances.mean() + means.var(correction=0)).sqrt()) or 1.0
