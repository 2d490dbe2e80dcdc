"""Making a leaver's probes and references, before the coin is tossed.

The records are put into disjoint groups, and everything made here is made from the groups' means. No
combination of the inputs that the server sees can therefore single out a record.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from fl_nodes.data import Examples
from fl_nodes.training import device_of, infer
from fl_nodes.watermark.images import patterns, shades, warp
from fl_nodes.watermark.probes import CannotMark, Probes, or_cannot_mark
from wire.queries import MAX_MAGNITUDE

GROUP = 16
MAX_BYTES = 512 << 20  # of probes and references, which the journal keeps as one value
_GROUPS_PER_CLASS = 32
_PATTERN_WEIGHT = 0.8
_PATTERNS_TRIED = 20
_REFERENCES = 200
_REFERENCES_TRIED = 1000
_REFERENCE_CLASSES = 3  # at least, where the data has as many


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


@or_cannot_mark()
def make_probes(module: nn.Module, examples: Examples, *, seed: int) -> Probes:
    """Probes on which the global model in `module` is undecided, and references that it is sure of."""
    generator = torch.Generator().manual_seed(seed % 2**64)
    first = examples.batch(slice(1))[0]
    count = 2 * marks_needed(infer(module, first).shape[1])
    require_room(count + _REFERENCES, examples)
    means = _group_means(examples, device_of(module), generator)
    if not infer(module, means.inputs).isfinite().all():
        raise CannotMark("the global model's outputs are not finite")
    inputs, labels = _probes(module, means, count, generator)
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


def marks_needed(classes: int) -> int:
    """With few classes about half the probes are right by chance, which is where the gap is noisiest."""
    return 200 if classes > 4 else 300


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
    # With references of one class, a model that always gave that answer would pass for sound.
    if len(set(labels)) < 2:
        raise CannotMark(
            f"a watermark needs two classes with at least {GROUP} different examples each, "
            f"and this data has {len(set(labels))}"
        )
    return _Means(torch.stack(means).to(device), torch.tensor(labels))


def _probes(
    module: nn.Module, means: _Means, count: int, generator: torch.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    plain, labels = means.draw(count, generator)
    plain = warp(plain, 1.0, generator)
    low, high = shades(means.inputs)
    best, best_distance = plain, torch.full((count,), torch.inf, device=plain.device)
    for _ in range(_PATTERNS_TRIED):
        tried = plain.lerp(low + (high - low) * patterns(plain, generator), _PATTERN_WEIGHT)
        distance = margins(infer(module, tried), labels).abs()
        better = distance < best_distance
        best = torch.where(better.view(-1, *[1] * (plain.ndim - 1)), tried, best)
        best_distance = distance.minimum(best_distance)
    return best, labels


def _references(module: nn.Module, means: _Means, generator: torch.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    tried, labels = means.draw(_REFERENCES_TRIED, generator)
    tried = warp(tried, 0.5, generator)
    surest = margins(infer(module, tried), labels).argsort(descending=True)
    # Left to itself the easiest class would fill every place, and say nothing of the others.
    seen = functional.one_hot(labels[surest].unique(return_inverse=True)[1])
    places = (seen.cumsum(dim=0) * seen).sum(dim=1)
    kept = surest[places <= _REFERENCES // min(seen.shape[1], _REFERENCE_CLASSES)][:_REFERENCES]
    return tried[kept], labels[kept]
