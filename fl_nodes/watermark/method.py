"""What every kind of watermark does, and which one a federation has chosen."""

from collections.abc import Sequence
from typing import Protocol

from torch import nn

from fl_core.messages.generated.records_pb2 import Definition
from fl_nodes.data import Examples
from fl_nodes.ml.models import Weights
from fl_nodes.ml.training_loop import Progress
from fl_nodes.watermark.a2e.algorithm import AlgorithmOne
from fl_nodes.watermark.controlled.embed import marking_update
from fl_nodes.watermark.controlled.make_probes import make_probes
from fl_nodes.watermark.probes import Probes
from fl_nodes.watermark.schedule import Pace


class Method(Protocol):
    """Both steps start from the global model in `module`, leave it unchanged, and fail only with `CannotMark`."""

    def probes(self, module: nn.Module, examples: Examples, *, seed: int) -> Probes: ...

    def update(
        self,
        module: nn.Module,
        examples: Examples,
        probes: Probes,
        marks: Sequence[bool],
        ordinary: Weights,
        *,
        pace: Pace,
        seed: int,
        progress: Progress | None = None,
    ) -> Weights: ...


class WithControls:
    probes = staticmethod(make_probes)
    update = staticmethod(marking_update)


def method_of(definition: Definition) -> Method:
    return AlgorithmOne(definition) if definition.watermark == "a2e" else WithControls()
