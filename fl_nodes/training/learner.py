"""Trains the federation's model on one site's examples, and marks it for a leaver."""

import math
import secrets
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from fl_core.messages.generated import node_pb2 as api
from fl_core.tensors import tensor_file
from fl_core.terminal.progress import progress
from fl_nodes import user_code, watermark
from fl_nodes.data import Examples
from fl_nodes.ml import devices, models, training_loop
from fl_nodes.ml.loaded_model import LoadedModel
from fl_nodes.training import lbfgs
from fl_nodes.watermark import asking
from fl_nodes.watermark.method import method_of
from fl_nodes.watermark.probes import or_cannot_mark

Check = Callable[[], None]  # is called at every step of a watermark's work, and may raise `CannotMark` to stop it


@dataclass(frozen=True)
class Trained:
    """The result of one turn: the update, how many examples made it, and the metrics."""

    update: models.Weights
    examples: int
    metrics: training_loop.Metrics


class Learner:
    """Trains and marks on one site's examples. Learners may share a network, as each call first loads its model."""

    def __init__(self, loaded_model: LoadedModel, examples: Examples, setup: api.Setup | None = None) -> None:
        definition, setup = loaded_model.definition, setup or api.Setup()
        self.loaded_model = loaded_model
        self.examples = devices.place(examples, loaded_model.device)
        self.recipe = training_loop.Recipe(
            definition.epochs,
            definition.batch_size,
            definition.learning_rate,
            definition.momentum,
            cast=devices.pick_precision(setup.precision or "auto", loaded_model.device),
            noise=definition.pixel_noise,
            step=user_code.load(setup.step) if setup.step else None,
            optimiser=user_code.load(setup.optimiser) if setup.optimiser else None,
        )
        self.watermark = method_of(definition)
        self._forgotten: Set[bytes] = frozenset()

    @property
    def processor(self) -> str:
        """Describes the device and the precision, for the user."""
        cast = self.recipe.cast
        mixed = f" in mixed {str(cast).removeprefix('torch.')}" if cast else ""
        spilled = "" if self.examples.inputs.device.type == self.loaded_model.device.type else ", fed from main memory"
        return f"{self.loaded_model.device}{mixed}{spilled}"

    def forget(self, fingerprints: Set[bytes]) -> None:
        """Leaves these records out of all later training."""
        if fingerprints != self._forgotten:
            self.examples, self._forgotten = self.examples.without(fingerprints), fingerprints

    def try_step(self) -> training_loop.Metrics:
        """Trains on one batch, from whatever weights the network holds."""
        batch = self.examples.subset(slice(0, self.recipe.batch_size))
        with self.loaded_model.running("a training step"):
            return training_loop.train(self.loaded_model.module, batch, replace(self.recipe, epochs=1), seed=0)

    def train(self, base: bytes) -> Trained:
        return self._turn(base, partial(training_loop.train, examples=self.examples, recipe=self.recipe))

    def train_briefly(self, base: bytes) -> Trained:
        """Trains for half of the epochs, rounded up, since FedEraser takes only the update's direction."""
        brief = replace(self.recipe, epochs=math.ceil(self.recipe.epochs / 2))
        return self._turn(base, partial(training_loop.train, examples=self.examples, recipe=brief))

    def train_rapidly(self, base: bytes, snapshots: Sequence[bytes], rounds: int) -> Trained:
        """Takes one turn of rapid retraining, in place of `rounds` ordinary ones."""
        line = [tensor_file.decode(model, self.loaded_model.layout).tensors for model in (base, *snapshots)]
        return self._turn(
            base, partial(lbfgs.train, line=line, examples=self.examples, recipe=self.recipe, rounds=rounds)
        )

    def _turn(self, base: bytes, train: Callable[..., training_loop.Metrics]) -> Trained:
        loaded_model = self.loaded_model
        before = loaded_model.load(base)
        with loaded_model.running("a training step"), progress("training") as report:
            metrics = train(loaded_model.module, seed=_seed(), progress=report)
        update = tensor_file.difference(models.weights_of(loaded_model.module), before, loaded_model.layout)
        return Trained(update, len(self.examples), metrics)

    def make_probes(self, base: bytes, check: Check = lambda: None) -> watermark.Probes:
        """Returns new probes for the model in `base`."""
        self.loaded_model.load(base)
        with _watched("making probes", check) as advance:
            return self.watermark.probes(self.loaded_model.module, self.examples, seed=_secret(), progress=advance)

    def ask(self, model: bytes, probes: watermark.Probes, check: Check = lambda: None) -> list[asking.Reply]:
        """Returns a model's replies to the probes."""
        self.loaded_model.load(model)
        with or_cannot_mark(), _watched("trying the probes", check) as advance:
            return asking.ask(self.loaded_model, probes, progress=advance)

    def mark(
        self,
        base: bytes,
        ordinary: models.Weights,
        probes: watermark.Probes,
        marks: Sequence[bool],
        pace: watermark.Pace,
        check: Check = lambda: None,
    ) -> models.Weights:
        """Returns an update that teaches the marks."""
        self.loaded_model.load(base)
        with _watched("marking", check) as advance:
            return self.watermark.update(
                self.loaded_model.module,
                self.examples,
                probes,
                marks,
                ordinary,
                pace=pace,
                seed=_seed(),
                progress=advance,
            )


@contextmanager
def _watched(activity: str, check: Check) -> Iterator[training_loop.Progress]:
    """Shows an activity's progress, and calls `check` before it begins and at each of its steps."""

    def advance(done: int, total: int) -> None:
        check()
        report(done, total)

    check()
    with progress(activity) as report:
        yield advance


def _secret() -> int:
    return secrets.randbits(256)


def _seed() -> int:
    return secrets.randbits(62)
