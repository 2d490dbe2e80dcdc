"""What a probe asks of a model. It comes in two forms, and both give a *lead*: above zero, the answer is yes.

- Of a classifier: is the input of this class? The lead is that class's logit less the best of the others.
- Of any other model: does the output, along a given direction, pass this threshold? The lead is by how much.

A classifier of narrow inputs is asked in the second form, since its boundary drifts further than a mark can bend it.
"""

import math
import struct
from collections.abc import Sequence

import numpy as np
import torch

from fl_nodes.ml.batches import Batch
from fl_nodes.ml.models import to_tensor
from fl_nodes.watermark.controlled.interface import ModelInterface
from fl_nodes.watermark.controlled.patterns import random_bytes
from fl_nodes.watermark.probes import Probes, RecordProbes, SeededProbes


def inputs_of(probes: Probes, rows: Sequence[int], interface: ModelInterface, device: torch.device) -> Batch:
    """Returns these probes' inputs as one batch."""
    if isinstance(probes, RecordProbes):
        return to_tensor(probes.inputs[list(rows)])
    return interface.random_inputs([probes.key(b"input", probes.file.inputs[row]) for row in rows], device)


def leads(probes: Probes, rows: Sequence[int], interface: ModelInterface, outputs: torch.Tensor) -> torch.Tensor:
    """Returns these probes' leads, given the model's outputs on their inputs."""
    if isinstance(probes, SeededProbes) and probes.file.thresholds:
        thresholds = outputs.new_tensor([probes.file.thresholds[row] for row in rows])
        return projections(probes, rows, interface, outputs) - thresholds
    return margins(outputs, torch.tensor([probes.labels[row] for row in rows], device=outputs.device))


def question_bytes(probes: Probes, row: int) -> bytes:
    """Returns the question as it enters its probe's digest."""
    if isinstance(probes, SeededProbes) and probes.file.thresholds:
        return probes.key(b"direction", row) + struct.pack(">f", probes.file.thresholds[row])
    return struct.pack(">I", probes.labels[row]) if probes.yes_or_no else b""


def margins(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Returns by how much each label's logit leads the best of the others."""
    own = labels[:, None]
    return outputs.gather(1, own)[:, 0] - outputs.scatter(1, own, -torch.inf).amax(dim=1)


def projections(
    probes: SeededProbes, rows: Sequence[int], interface: ModelInterface, outputs: torch.Tensor
) -> torch.Tensor:
    """Returns each output's length along its probe's direction, a unit vector of random signs.

    For a classifier every sign is plus. Its loss ignores the sum of the logits, so training hardly moves that.
    """
    size = outputs.shape[1]
    if interface.classifies:
        return outputs.sum(dim=1) / math.sqrt(size)
    packed = random_bytes([probes.key(b"direction", row) for row in rows], math.ceil(size / 8))
    bits = torch.from_numpy(np.unpackbits(packed, axis=1, count=size)).to(outputs.device)
    return torch.where(bits.bool(), outputs, -outputs).sum(dim=1) / math.sqrt(size)
