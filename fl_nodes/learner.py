"""The federation's model on this machine, and a site's training of it. This is where a node meets PyTorch."""

import secrets
from collections.abc import Sequence, Set
from dataclasses import dataclass

import numpy as np

from fl_nodes import models, training, watermark
from fl_nodes.data import Examples
from wire import records_pb2 as pb
from wire import tensors
from wire.definition import layout_in
from wire.errors import BadInput
from wire.progress import progress


class Network:
    def __init__(self, definition: pb.Definition, device: str) -> None:
        self.definition, self.layout = definition, layout_in(definition)
        self.device = training.pick_device(device)
        self.module = models.build(definition.model, definition.input_shape, len(definition.classes)).to(self.device)
        if models.layout_of(self.module) != self.layout:
            raise BadInput(f"this release's {definition.model} does not have the federation's tensors")

    def load(self, model: bytes) -> models.Weights:
        weights = tensors.decode(model, self.layout).tensors
        models.load_weights(self.module, weights)
        return weights

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        return training.logits(self.module, inputs)

    def predict(self, inputs: np.ndarray) -> list[int]:
        return training.predict(self.module, inputs).tolist()


@dataclass(frozen=True)
class Trained:
    update: models.Weights
    examples: int
    metrics: training.Metrics


class Learner:
    """Several learners may share one network, as each call begins by loading its model."""

    def __init__(self, network: Network, examples: Examples) -> None:
        self.network = network
        self.examples = examples.to(network.device)
        self._forgotten: Set[bytes] = frozenset()

    def forget(self, fingerprints: Set[bytes]) -> None:
        if fingerprints != self._forgotten:
            kept = [index for index, each in enumerate(self.examples.fingerprints()) if each not in fingerprints]
            if not kept:
                raise BadInput("every record in the data has been erased; give other --data, or run `fl-node leave`")
            self.examples, self._forgotten = self.examples.subset(kept), fingerprints

    def train(self, base: bytes) -> Trained:
        network, definition = self.network, self.network.definition
        before = network.load(base)
        recipe = training.Recipe(
            definition.epochs, definition.batch_size, definition.learning_rate, definition.momentum
        )
        with progress("training") as report:
            metrics = training.train(network.module, self.examples, recipe, seed=_seed(), progress=report)
        update = tensors.difference(models.weights_of(network.module), before, network.layout)
        return Trained(update, len(self.examples), metrics)

    def make_probes(self, base: bytes) -> watermark.Probes:
        self.network.load(base)
        return watermark.make_probes(self.network.module, self.examples, seed=_seed())

    def mark(
        self,
        base: bytes,
        ordinary: models.Weights,
        probes: watermark.Probes,
        marks: Sequence[bool],
        scale: float,
    ) -> models.Weights:
        self.network.load(base)
        with progress("marking") as report:
            return watermark.marking_update(
                self.network.module,
                self.examples,
                probes,
                marks,
                ordinary,
                scale=scale,
                seed=_seed(),
                progress=report,
            )


def _seed() -> int:
    return secrets.randbits(62)
