"""The federation's model on this machine, and a site's training of it. This is where a node meets PyTorch."""

import math
import secrets
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fl_nodes import devices, models, own_code, rapid, training, watermark
from fl_nodes.data import Examples
from fl_nodes.watermark.method import method_of
from wire import node_pb2 as api
from wire import records_pb2 as pb
from wire import tensors
from wire.definition import layout_in
from wire.errors import BadInput
from wire.progress import progress


class Network:
    """The federation's model as a PyTorch module on one device."""

    def __init__(self, definition: pb.Definition, device: str, model: str = "") -> None:
        """Builds the module. `model` is this machine's file.py:function; the definition can name only a built-in."""
        self.definition, self.layout, self.code = definition, layout_in(definition), model
        self.device = devices.pick_device(device)
        if not model and not definition.model:
            raise BadInput(
                "this federation's model is not built in. Get its code from the operator, read it, "
                "and name it with --model file.py:function"
            )
        build = models.build_own if model else models.build
        module = build(model or definition.model, definition.input_shape, len(definition.classes))
        models.require_tensors(module, definition, model or f"this release's {definition.model}")
        devices.fit_threads(module, math.prod(definition.input_shape))
        with self.running("moving the model to its device"):
            self.module = module.to(self.device)

    @contextmanager
    def running(self, doing: str) -> Iterator[None]:
        """Turns a failure of the user's code, or of the device's memory, into an error that names the activity."""
        with own_code.blamed(doing), devices.room_on(self.device):
            yield

    def load(self, model: bytes) -> models.Weights:
        """Loads a model's file into the module, and returns its weights."""
        weights = tensors.decode(model, self.layout).tensors
        models.load_weights(self.module, weights)
        return weights

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        with self.running("running the model"):
            return training.logits(self.module, inputs)

    def predict(self, inputs: np.ndarray) -> list[int]:
        return self.logits(inputs).argmax(axis=1).tolist()

    def accuracy(self, model: bytes, examples: Examples) -> float:
        self.load(model)
        with self.running("running the model"):
            return training.evaluate(self.module, examples).accuracy


@dataclass(frozen=True)
class Trained:
    """The result of one turn: the update, how many examples made it, and the metrics."""

    update: models.Weights
    examples: int
    metrics: training.Metrics


class Learner:
    """Trains and marks on one site's examples. Learners may share a network, as each call first loads its model."""

    def __init__(self, network: Network, examples: Examples, setup: api.Setup | None = None) -> None:
        definition, setup = network.definition, setup or api.Setup()
        self.network = network
        self.examples = devices.place(examples, network.device)
        self.recipe = training.Recipe(
            definition.epochs,
            definition.batch_size,
            definition.learning_rate,
            definition.momentum,
            cast=devices.pick_precision(setup.precision or "auto", network.device),
            noise=definition.pixel_noise,
            step=own_code.load(setup.step) if setup.step else None,
            optimiser=own_code.load(setup.optimiser) if setup.optimiser else None,
        )
        self.watermark = method_of(definition)
        self._forgotten: Set[bytes] = frozenset()

    @property
    def processor(self) -> str:
        """Describes the device and the precision, for the user."""
        cast = self.recipe.cast
        mixed = f" in mixed {str(cast).removeprefix('torch.')}" if cast else ""
        spilled = "" if self.examples.inputs.device.type == self.network.device.type else ", fed from main memory"
        return f"{self.network.device}{mixed}{spilled}"

    def forget(self, fingerprints: Set[bytes]) -> None:
        """Leaves these records out of all later training."""
        if fingerprints != self._forgotten:
            self.examples, self._forgotten = self.examples.without(fingerprints), fingerprints

    def try_step(self) -> training.Metrics:
        """Trains on one batch, from whatever weights the network holds."""
        batch = self.examples.subset(slice(0, self.recipe.batch_size))
        with self.network.running("a training step"):
            return training.train(self.network.module, batch, replace(self.recipe, epochs=1), seed=0)

    def train(self, base: bytes) -> Trained:
        return self._turn(base, partial(training.train, examples=self.examples, recipe=self.recipe))

    def train_briefly(self, base: bytes) -> Trained:
        """Trains for half of the epochs, rounded up, since FedEraser takes only the update's direction."""
        brief = replace(self.recipe, epochs=math.ceil(self.recipe.epochs / 2))
        return self._turn(base, partial(training.train, examples=self.examples, recipe=brief))

    def train_rapidly(self, base: bytes, snapshots: Sequence[bytes], rounds: int) -> Trained:
        """Takes one turn of rapid retraining, in place of `rounds` ordinary ones."""
        line = [tensors.decode(model, self.network.layout).tensors for model in (base, *snapshots)]
        return self._turn(
            base, partial(rapid.train, line=line, examples=self.examples, recipe=self.recipe, rounds=rounds)
        )

    def _turn(self, base: bytes, train: Callable[..., training.Metrics]) -> Trained:
        network = self.network
        before = network.load(base)
        with network.running("a training step"), progress("training") as report:
            metrics = train(network.module, seed=_seed(), progress=report)
        update = tensors.difference(models.weights_of(network.module), before, network.layout)
        return Trained(update, len(self.examples), metrics)

    def make_probes(self, base: bytes) -> watermark.Probes:
        self.network.load(base)
        return self.watermark.probes(self.network.module, self.examples, seed=_seed())

    def mark(
        self,
        base: bytes,
        ordinary: models.Weights,
        probes: watermark.Probes,
        marks: Sequence[bool],
        pace: watermark.Pace,
        check: Callable[[], None] = lambda: None,
    ) -> models.Weights:
        """Returns an update that teaches the marks. `check` is called at every step, and may raise `CannotMark`."""

        def advance(done: int, total: int) -> None:
            check()
            report(done, total)

        self.network.load(base)
        with progress("marking") as report:
            return self.watermark.update(
                self.network.module,
                self.examples,
                probes,
                marks,
                ordinary,
                pace=pace,
                seed=_seed(),
                progress=advance,
            )


def _seed() -> int:
    return secrets.randbits(62)
