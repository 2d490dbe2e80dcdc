"""Puts probes to a model. The leaver, the prediction service and auditors all run this same code."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from chaincode.watermark.coin import probe_digest
from fl_core.base.errors import BadInput
from fl_nodes.ml.batches import tensors_in
from fl_nodes.ml.loaded_model import LoadedModel
from fl_nodes.ml.models import device_of, mode, to_array
from fl_nodes.ml.recipe import Progress
from fl_nodes.watermark.controlled.interface import ModelInterface, interface_of
from fl_nodes.watermark.controlled.questions import inputs_of, leads, question_bytes
from fl_nodes.watermark.probes import CannotMark, Probes

# Processors round differently, so an answer is false only if its score trails the best by more than this, for logits,
MARGIN = 0.05
RELATIVE_MARGIN = 0.01  # plus this share of the outputs' size.


@dataclass(frozen=True)
class Reply:
    """What a model makes of one probe."""

    digest: bytes  # of the probe, salted
    scores: np.ndarray  # one for each answer that could be given: no and yes, or the classes
    margin: float

    @property
    def answer(self) -> int:
        return int(self.scores.argmax())

    def allows(self, answer: int) -> bool:
        """Tells whether the same model could have given this answer on another processor."""
        return answer < len(self.scores) and not self.scores.max() - self.scores[answer] > self.margin


def ask(
    loaded_model: LoadedModel, probes: Probes, rows: range | None = None, progress: Progress | None = None
) -> list[Reply]:
    """Returns the loaded weights' replies to the probes, or to those in `rows`."""
    try:
        with loaded_model.running("running the model"):
            interface = interface_of(loaded_model.definition, loaded_model.task)
            return replies(loaded_model.module, interface, probes, rows, progress)
    except CannotMark as refusal:
        raise BadInput(f"this code cannot answer probes: {refusal.reason}") from None


def replies(
    module: nn.Module,
    interface: ModelInterface,
    probes: Probes,
    rows: range | None = None,
    progress: Progress | None = None,
) -> list[Reply]:
    """Returns a bare module's replies to the probes, or to those in `rows`."""
    found: list[Reply] = []
    rows = range(len(probes)) if rows is None else rows
    with mode(module, training=False), torch.no_grad():
        for batch in interface.batches(rows):
            found += _to_batch(module, interface, probes, batch)
            if progress:
                progress(len(found), len(rows))
    return found


def _to_batch(module: nn.Module, interface: ModelInterface, probes: Probes, rows: Sequence[int]) -> Iterator[Reply]:
    inputs = inputs_of(probes, rows, interface, device_of(module))
    parts = [to_array(part).copy() for part in tensors_in(inputs)]  # a model may change its input in place
    outputs = interface.outputs(module, inputs)
    if max(probes.labels, default=0) >= outputs.shape[1]:
        raise BadInput("these probes ask about a class that the model lacks")
    if len(probes.labels):
        margins = MARGIN + RELATIVE_MARGIN * outputs.abs().amax(dim=1)
    else:
        margins = RELATIVE_MARGIN * outputs.square().mean(dim=1).sqrt()
    scores = outputs
    if probes.yes_or_no:
        lead = leads(probes, rows, interface, outputs).nan_to_num(nan=-torch.inf)
        scores = torch.stack([torch.zeros_like(lead), lead], dim=1)
    for index, (row, own_scores, margin) in enumerate(zip(rows, to_array(scores), margins.tolist(), strict=True)):
        contents = b"".join([*(part[index].tobytes() for part in parts), question_bytes(probes, row)])
        yield Reply(probe_digest(probes.salt, contents), own_scores, margin)
