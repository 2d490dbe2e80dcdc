"""What every kind of watermark does, and which one a federation has chosen."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from torch import nn

from fl_core.messages.generated.records_pb2 import Definition
from fl_nodes.data import Examples
from fl_nodes.ml.models import Weights
from fl_nodes.ml.recipe import Progress
from fl_nodes.ml.task import Task
from fl_nodes.watermark.a2e.algorithm import AlgorithmOne
from fl_nodes.watermark.controlled.anchors import anchors_of
from fl_nodes.watermark.controlled.embed import marking_update
from fl_nodes.watermark.controlled.interface import ModelInterface, interface_of
from fl_nodes.watermark.controlled.make_probes import make_probes
from fl_nodes.watermark.probes import Probes, SeededProbes
from fl_nodes.watermark.schedule import Pace

P = TypeVar("P", bound=Probes)


class Method(Protocol[P]):
    """Makes probes, and updates that teach them.

    Both steps start from the global model in `module`, leave it unchanged, and fail only with `CannotMark`. Both call
    `progress` often, which may raise that to stop them.
    """

    def probes(self, module: nn.Module, examples: Examples, *, seed: int, progress: Progress | None = None) -> P: ...

    def update(
        self,
        module: nn.Module,
        examples: Examples,
        probes: P,
        marks: Sequence[bool],
        ordinary: Weights,
        *,
        pace: Pace,
        seed: int,
        progress: Progress | None = None,
    ) -> Weights: ...


@dataclass(frozen=True)
class WithControls:
    """The default watermark. The site's examples serve only to keep the mark from harming the model."""

    interface: ModelInterface

    def probes(
        self, module: nn.Module, examples: Examples, *, seed: int, progress: Progress | None = None
    ) -> SeededProbes:
        return make_probes(module, self.interface, seed=hashlib.sha256(seed.to_bytes(32)).digest(), progress=progress)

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
    ) -> Weights:
        anchors = anchors_of(examples, self.interface)
        return marking_update(
            module, self.interface, anchors, probes, marks, ordinary, pace=pace, seed=seed, progress=progress
        )


def method_of(definition: Definition, task: Task | None = None) -> Method[Any]:
    return AlgorithmOne(definition) if definition.watermark == "a2e" else WithControls(interface_of(definition, task))
