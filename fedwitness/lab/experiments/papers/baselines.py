"""Gives a simulated leaver the A2E paper's three baselines as watermarks. No real node has them."""

import math
from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from chaincode.watermark.hypothesis_test import MAX_PAIRS
from fl_nodes.data import Examples
from fl_nodes.ml.models import Weights, to_array
from fl_nodes.ml.recipe import Progress
from fl_nodes.ml.training_loop import infer
from fl_nodes.watermark import CannotMark, Pace, RecordProbes
from fl_nodes.watermark.a2e.algorithm import FEWEST_PROBES, AlgorithmOne, Range

_TRIGGER_SHARE = 1 / 6  # of each side


class OwnData(AlgorithmOne):
    """Asks about the leaver's own records, and trains as usual."""

    def probes(
        self, module: nn.Module, examples: Examples, *, seed: int, progress: Progress | None = None
    ) -> RecordProbes:
        inputs, labels = examples.batch(slice(MAX_PAIRS))
        return RecordProbes(to_array(inputs), to_array(labels))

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
        return ordinary


class Backdoor(AlgorithmOne):
    """Teaches records with a bright corner as another class (Sommer et al., 2020)."""

    def probes(
        self, module: nn.Module, examples: Examples, *, seed: int, progress: Progress | None = None
    ) -> RecordProbes:
        generator = torch.Generator().manual_seed(seed % 2**63)
        classes = infer(module, examples.batch(slice(1))[0]).shape[1]
        target = int(examples.labels.bincount(minlength=classes).argmin())  # so that most records can serve
        others = (examples.labels.cpu() != target).nonzero()[:, 0]
        if len(others) < FEWEST_PROBES:
            raise CannotMark(f"a backdoor needs {FEWEST_PROBES} records")
        inputs, labels = examples.batch(
            others[torch.randperm(len(others), generator=generator)][: _count(self, examples)]
        )
        values = Range.of(examples, inputs.device)
        unit = values.to_unit(inputs)
        height, width = (math.ceil(side * _TRIGGER_SHARE) for side in unit.shape[-2:])
        unit[..., -height:, -width:] = 1
        return RecordProbes(to_array(values.from_unit(unit)), to_array(torch.full_like(labels, target)))


class ErroneousMemory(AlgorithmOne):
    """Learns by heart the records on which the global model's loss is highest (Gao et al., 2024)."""

    def probes(
        self, module: nn.Module, examples: Examples, *, seed: int, progress: Progress | None = None
    ) -> RecordProbes:
        inputs, labels = examples.batch(slice(None))
        outputs = infer(module, inputs)
        losses = functional.cross_entropy(outputs, labels.to(outputs.device), reduction="none")
        worst = losses.argsort(descending=True)[: _count(self, examples)]
        return RecordProbes(to_array(inputs)[worst.tolist()], to_array(labels)[worst.tolist()])


BASELINES = {"own-data": OwnData, "backdoor": Backdoor, "erroneous-memory": ErroneousMemory}


def _count(method: AlgorithmOne, examples: Examples) -> int:
    return min(max(math.ceil(len(examples) * method.settings.a2e_percent / 100), FEWEST_PROBES), MAX_PAIRS)
