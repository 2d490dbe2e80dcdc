"""Makes adversarial examples of the leaver's records and trains on them: lines 1 to 6 of the A2E paper's Algorithm 1.

Its probes are all marks. Each is one record, slightly changed, and the server is shown them at the test.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional

from chaincode.watermark.hypothesis_test import MAX_PAIRS
from fl_core.messages.generated.records_pb2 import Definition
from fl_core.messages.predictions import MAX_MAGNITUDE
from fl_nodes.data import Examples
from fl_nodes.ml.classifier import forward
from fl_nodes.ml.descent import Sgd, norm
from fl_nodes.ml.models import Weights, device_of, seeded, to_array, to_tensor
from fl_nodes.ml.recipe import Progress
from fl_nodes.ml.training_loop import infer
from fl_nodes.watermark.a2e.adversarial import ATTACKS, Attack
from fl_nodes.watermark.controlled.embed import float_copy, require_finite, trainable_in
from fl_nodes.watermark.probes import CannotMark, RecordProbes, or_cannot_mark
from fl_nodes.watermark.schedule import Pace

FEWEST_PROBES = 20  # the paper's n
_FEWEST_TRIED = 100
_RANGE_FROM = 256  # records
_MAX_BYTES = 512 << 20  # of probes, which the journal keeps as one value
_WEIGHT_DECAY = 2e-4
_PRIVATE_CLIP = 5


@dataclass(frozen=True)
class Range:
    """Maps inputs to and from [0, 1], by the range that each channel, coefficient or column takes."""

    low: torch.Tensor
    span: torch.Tensor

    @classmethod
    def of(cls, examples: Examples, device: torch.device) -> "Range":
        inputs = examples.batch(slice(_RANGE_FROM))[0].to(device)
        others = [0, *range(2, inputs.ndim)]
        low = inputs.amin(others, keepdim=True)
        return cls(low, (inputs.amax(others, keepdim=True) - low).clamp(min=1e-12))

    def to_unit(self, inputs: torch.Tensor) -> torch.Tensor:
        return ((inputs.to(self.low.device) - self.low) / self.span).clamp(0, 1)

    def from_unit(self, unit: torch.Tensor) -> torch.Tensor:
        return self.low + self.span * unit

    def attack(
        self, attack: Attack, module: nn.Module, unit: torch.Tensor, labels: torch.Tensor, epsilon: float
    ) -> torch.Tensor:
        made = attack(lambda tried: forward(module, self.from_unit(tried)), unit, labels.to(unit.device), epsilon)
        return self.from_unit(made)


@dataclass(frozen=True)
class AlgorithmOne:
    """Marks a model as the A2E paper does, with adversarial examples and no controls."""

    settings: Definition  # its keys that begin a2e_, the batch size and the momentum

    @or_cannot_mark()
    def probes(
        self, module: nn.Module, examples: Examples, *, seed: int, progress: Progress | None = None
    ) -> RecordProbes:
        """Returns adversarial examples of the site's records that the model gets wrong."""
        settings, model, device = self.settings, float_copy(module), device_of(module)
        sampled = min(math.ceil(len(examples) * settings.a2e_percent / 100), MAX_PAIRS)
        copies = math.ceil(_FEWEST_TRIED / sampled)
        if (size := sampled * copies * examples.batch(slice(1))[0].nbytes) > _MAX_BYTES:
            raise CannotMark(f"probes of this shape would take {size >> 20:,} MB, and a node keeps {_MAX_BYTES >> 20}")
        values, kept, kept_labels = Range.of(examples, device), [], []
        with seeded(torch.device("cpu"), seed % 2**63), seeded(device, seed % 2**63):
            batches = torch.randperm(len(examples))[:sampled].repeat(copies).split(settings.batch_size)
            for done, rows in enumerate(batches, start=1):
                inputs, labels = examples.batch(rows)
                varied, labels = _augment(values.to_unit(inputs)), labels.to(device)
                made = values.attack(ATTACKS[settings.a2e_attack], model, varied, labels, settings.a2e_epsilon)
                fooled = infer(model, made).argmax(dim=1) != labels
                kept.append(made[fooled].cpu())
                kept_labels.append(labels[fooled].cpu())
                if progress:
                    progress(done, len(batches))
        probes = RecordProbes(to_array(torch.cat(kept)), to_array(torch.cat(kept_labels)))
        if (count := len(probes)) < FEWEST_PROBES:
            raise CannotMark(f"the attack fooled the model on {count} inputs, and a watermark needs {FEWEST_PROBES}")
        if not abs(probes.inputs).max() <= MAX_MAGNITUDE:
            raise CannotMark(
                f"the probes would hold values beyond ±{MAX_MAGNITUDE:,.0f}, which the prediction service refuses"
            )
        return probes

    @or_cannot_mark()
    def update(
        self,
        module: nn.Module,
        examples: Examples,
        probes: RecordProbes,
        marks: Sequence[bool],
        ordinary: Weights,
        *,
        pace: Pace,
        seed: int,
        progress: Progress | None = None,
    ) -> Weights:
        """Returns the watermarked model less the base model in `module`, with the buffers of `ordinary`."""
        student = float_copy(module)
        trainable = trainable_in(student)
        base = {name: each.detach().clone() for name, each in trainable.items()}
        with seeded(torch.device("cpu"), seed):
            self._train(student, examples, probes, ordinary, progress)
        gain = pace.gain if self.settings.a2e_boost else 1
        changes = {name: gain * (each.detach() - base[name]) for name, each in trainable.items()}
        require_finite(list(changes.values()))
        return ordinary | {name: to_array(change).astype(ordinary[name].dtype) for name, change in changes.items()}

    def _train(
        self, student: nn.Module, examples: Examples, probes: RecordProbes, ordinary: Weights, progress: Progress | None
    ) -> None:
        settings, device, own = self.settings, device_of(student), len(examples)
        optimiser = Sgd(student, settings.momentum)
        learnt = [to_tensor(ordinary[name]) for name, each in student.named_parameters() if each.requires_grad]
        free = [each.to(device) for each in _unmasked(learnt, settings.a2e_mask)] if settings.a2e_mask else []
        taught = Examples(to_tensor(probes.inputs), to_tensor(probes.labels))
        for epoch in range(settings.a2e_epochs):
            for rows in torch.randperm(own + len(taught)).split(settings.batch_size):
                parts = zip(examples.batch(rows[rows < own]), taught.batch(rows[rows >= own] - own), strict=True)
                inputs, labels = (torch.cat([part.to(device) for part in pair]) for pair in parts)
                gradients = (
                    _private_gradients(student, optimiser.parameters, inputs, labels, settings.a2e_noise)
                    if settings.a2e_noise
                    else _gradients(student, optimiser.parameters, inputs, labels)
                )
                with torch.no_grad():
                    torch._foreach_div_(gradients, min(settings.batch_size, own + len(taught)))
                    torch._foreach_add_(gradients, optimiser.parameters, alpha=_WEIGHT_DECAY)
                    if free:
                        torch._foreach_mul_(gradients, free)
                optimiser.move(gradients, settings.a2e_learning_rate)
                if progress:
                    progress(epoch + 1, settings.a2e_epochs)


def _augment(unit: torch.Tensor) -> torch.Tensor:
    """Applies rotation, colour jitter, perspective and blur to images and sound features, but not to rows."""
    if unit.ndim not in (3, 4):
        return unit
    from torchvision.transforms import v2  # which takes seconds to import

    vary = v2.Compose(
        [
            v2.RandomRotation(15, v2.InterpolationMode.BILINEAR),
            v2.ColorJitter(brightness=0.3, contrast=0.3, saturation=0.3),
            v2.RandomPerspective(0.2, p=1),
            v2.GaussianBlur(3, sigma=(0.1, 1)),
        ]
    )
    return torch.stack([vary(each.reshape(-1, *each.shape[-2:])) for each in unit]).view_as(unit).clamp(0, 1)


def _unmasked(ordinary: Sequence[torch.Tensor], masked: float) -> list[torch.Tensor]:
    """Returns masks of the weights that ordinary training moves least.

    Those that it never moves do not count towards the share.
    """
    sizes = torch.cat([each.float().flatten() for each in ordinary]).abs()
    moving = sizes[sizes > 0]
    threshold = moving.kthvalue(math.ceil(len(moving) * (1 - masked))).values
    return [(each.abs() <= threshold).float() for each in ordinary]


def _gradients(
    module: nn.Module, parameters: Sequence[torch.Tensor], inputs: torch.Tensor, labels: torch.Tensor
) -> list[torch.Tensor]:
    loss = functional.cross_entropy(forward(module, inputs), labels, reduction="sum")
    return list(torch.autograd.grad(loss, parameters, materialize_grads=True))


def _private_gradients(
    module: nn.Module, parameters: Sequence[torch.Tensor], inputs: torch.Tensor, labels: torch.Tensor, noise: float
) -> list[torch.Tensor]:
    """Returns a batch's clipped and noised gradients, as in DP-SGD (Abadi et al., 2016).

    It takes one example at a time, since not every layer can be vectorised over examples.
    """
    total = [(torch.randn(each.shape) * noise * _PRIVATE_CLIP).to(each.device) for each in parameters]
    for one in zip(inputs.split(1), labels.split(1), strict=True):
        gradients = _gradients(module, parameters, *one)
        torch._foreach_add_(total, torch._foreach_mul(gradients, (_PRIVATE_CLIP / norm(gradients)).clamp(max=1)))
    return total
