"""What every kind of watermark does, and which one a federation has chosen."""

from collections.abc import Sequence
from typing import Protocol

from torch import nn

from fl_nodes.data import Examples
from fl_nodes.models import Weights
from fl_nodes.training import Progress
from fl_nodes.watermark.a2e import AlgorithmOne
from fl_nodes.watermark.making import make_probes
from fl_nodes.watermark.marking import marking_update
from fl_nodes.watermark.pace import Pace
from fl_nodes.watermark.probes import Probes
from wire.records_pb2 import Definition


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
