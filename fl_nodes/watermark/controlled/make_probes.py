"""Makes a leaver's probes from a seed and the global model, before the coin is tossed. No record is read."""

from collections.abc import Iterator, Sequence

import torch
from torch import nn

from fl_core.messages.generated import records_pb2 as pb
from fl_nodes.ml.models import device_of, mode
from fl_nodes.ml.recipe import Progress
from fl_nodes.watermark.controlled.interface import ModelInterface
from fl_nodes.watermark.controlled.questions import inputs_of, margins, projections
from fl_nodes.watermark.probes import CannotMark, SeededProbes, or_cannot_mark

_PROBES = 400
_CANDIDATES = 4000  # inputs, from which a classifier's probes are chosen
_CLASSES = 10  # the most that are asked about


@or_cannot_mark()
def make_probes(
    module: nn.Module, interface: ModelInterface, *, seed: bytes, progress: Progress | None = None
) -> SeededProbes:
    """Returns probes on which the global model in `module` is undecided, so that little teaching decides them."""
    drawn = SeededProbes(pb.SeededProbes(seed=seed, inputs=range(_CANDIDATES if interface.asks_labels else _PROBES)))
    with mode(module, training=False), torch.no_grad():
        batches = _outputs(module, interface, drawn, progress)
        if interface.asks_labels:
            inputs, labels = _least_decided(torch.cat([outputs.cpu() for _, outputs in batches]))
            return SeededProbes(pb.SeededProbes(seed=seed, inputs=inputs, labels=labels))
        thresholds = torch.cat([projections(drawn, rows, interface, outputs) for rows, outputs in batches])
    return SeededProbes(pb.SeededProbes(seed=seed, inputs=drawn.file.inputs, thresholds=thresholds.tolist()))


def _outputs(
    module: nn.Module, interface: ModelInterface, drawn: SeededProbes, progress: Progress | None
) -> Iterator[tuple[Sequence[int], torch.Tensor]]:
    for rows in interface.batches(range(len(drawn))):
        outputs = interface.outputs(module, inputs_of(drawn, rows, interface, device_of(module)))
        if not outputs.isfinite().all():
            raise CannotMark("the global model's outputs are not finite")
        yield rows, outputs
        if progress:
            progress(rows[-1] + 1, len(drawn))


def _least_decided(logits: torch.Tensor) -> tuple[list[int], list[int]]:
    """Takes the classes in turn, and gives each the unused input that lies nearest its boundary.

    Probes of one class drift together as the model trains on, so they are spread over several.
    """
    classes = logits.log_softmax(dim=1).mean(dim=0).argsort(descending=True, stable=True)[:_CLASSES].tolist()
    distances = torch.stack([margins(logits, torch.full([len(logits)], label)).abs() for label in classes])
    inputs, turns = [], [probe % len(classes) for probe in range(_PROBES)]
    for turn in turns:
        inputs.append(int(distances[turn].argmin()))
        distances[:, inputs[-1]] = torch.inf
    return inputs, [classes[turn] for turn in turns]
