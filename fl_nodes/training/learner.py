"""Trains the federation's model on one site's examples, and marks it for a leaver."""

import json
import math
import secrets
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from fl_core.messages.generated import node_pb2 as api
from fl_core.tensors import tensor_file
from fl_core.terminal.progress import progress
from fl_nodes.data import Examples
from fl_nodes.ml import devices, models, training_loop
from fl_nodes.ml.choosing import task_of
from fl_nodes.ml.loaded_model import LoadedModel
from fl_nodes.ml.recipe import Metrics, Progress, Recipe
from fl_nodes.ml.task_data import Items
from fl_nodes.training import lbfgs
from fl_nodes.watermark import Pace, Probes, asking
from fl_nodes.watermark.controlled import trial
from fl_nodes.watermark.controlled.anchors import anchors_of
from fl_nodes.watermark.controlled.interface import interface_of
from fl_nodes.watermark.method import Method, method_of
from fl_nodes.watermark.probes import or_cannot_mark

Check = Callable[[], None]  # is called at every step of a watermark's work, and may raise `CannotMark` to stop it


@dataclass(frozen=True)
class Trained:
    """The result of one turn: the update, how many examples made it, and the metrics."""

    update: models.Weights
    examples: int
    metrics: Metrics


class Learner:
    """Trains and marks on one site's examples. Learners may share a network, as each call first loads its model."""

    def __init__(self, loaded_model: LoadedModel, examples: Examples | Items, setup: api.Setup | None = None) -> None:
        definition, setup = loaded_model.definition, setup or api.Setup()
        self.loaded_model = loaded_model
        self.examples: Any  # of the kind that the task reads
        if isinstance(examples, Items):
            self.task, self.examples = examples.task, examples
        else:
            self.task, self.examples = task_of(definition, setup), devices.place(examples, loaded_model.device)
        self.recipe = Recipe(
            definition.epochs,
            definition.batch_size,
            definition.learning_rate,
            definition.momentum,
            config=dict(self.task.first_config),
            workers=setup.workers,
            cast=devices.pick_precision(setup.precision or "auto", loaded_model.device),
            noise=definition.pixel_noise,
        )
        self._forgotten: Set[bytes] = frozenset()

    @cached_property
    def watermark(self) -> Method[Any]:
        """The federation's watermark. It raises `CannotMark` for a task that gives it no inputs."""
        with or_cannot_mark():
            return method_of(self.loaded_model.definition, self.loaded_model.task)

    @property
    def processor(self) -> str:
        """Describes the device and the precision, for the user."""
        cast, device = self.recipe.cast, self.loaded_model.device
        mixed = f" in mixed {str(cast).removeprefix('torch.')}" if cast else ""
        spilled = isinstance(self.examples, Examples) and self.examples.inputs.device.type != device.type
        return f"{device}{mixed}{', fed from main memory' if spilled else ''}"

    def enter_round(self, position: int, config: bytes) -> None:
        """Takes note of the round that the next turn is for: its place on the model's line, and its `config`."""
        self.recipe = replace(self.recipe, position=position, config=json.loads(config or "{}"))

    def forget(self, fingerprints: Set[bytes]) -> None:
        """Leaves these records out of all later training."""
        if fingerprints != self._forgotten:
            self.examples, self._forgotten = self.examples.without(fingerprints), fingerprints

    def try_step(self) -> Metrics:
        """Trains on one batch, from whatever weights the network holds."""
        batch = self.examples.subset(slice(0, self.recipe.batch_size))
        with self.loaded_model.running("a training step"):
            recipe = replace(self.recipe, epochs=1)
            metrics = training_loop.train(self.loaded_model.module, batch, recipe, seed=0, task=self.task)
        self.loaded_model.trained_weights()
        return metrics

    def require_markable(self) -> None:
        """Raises `CannotMark` with the reason, if the watermark cannot work for the federation's own task."""
        if isinstance(self.examples, Items):
            with or_cannot_mark():
                interface = interface_of(self.loaded_model.definition, self.loaded_model.task)
                trial.require_markable(self.loaded_model.module, interface, anchors_of(self.examples, interface))

    def train(self, base: bytes) -> Trained:
        return self._turn(base, partial(training_loop.train, dataset=self.examples, recipe=self.recipe))

    def train_briefly(self, base: bytes) -> Trained:
        """Trains for half of the epochs, rounded up, since FedEraser takes only the update's direction."""
        brief = replace(self.recipe, epochs=math.ceil(self.recipe.epochs / 2))
        return self._turn(base, partial(training_loop.train, dataset=self.examples, recipe=brief))

    def train_rapidly(self, base: bytes, snapshots: Sequence[bytes], rounds: int) -> Trained:
        """Takes one turn of rapid retraining, in place of `rounds` ordinary ones."""
        line = [tensor_file.decode(model, self.loaded_model.layout).tensors for model in (base, *snapshots)]
        return self._turn(
            base, partial(lbfgs.train, line=line, examples=self.examples, recipe=self.recipe, rounds=rounds)
        )

    def _turn(self, base: bytes, train: Callable[..., Metrics]) -> Trained:
        loaded_model = self.loaded_model
        before = loaded_model.load(base)
        with loaded_model.running("a training step"), progress("training") as report:
            metrics = train(loaded_model.module, seed=_seed(), progress=report, task=self.task)
        update = tensor_file.difference(loaded_model.trained_weights(), before, loaded_model.layout)
        return Trained(update, len(self.examples), metrics)

    def make_probes(self, base: bytes, check: Check = lambda: None) -> Probes:
        """Returns new probes for the model in `base`."""
        self.loaded_model.load(base)
        self.require_markable()
        with _watched("making probes", check) as advance:
            return self.watermark.probes(self.loaded_model.module, self.examples, seed=_secret(), progress=advance)

    def ask(self, model: bytes, probes: Probes, check: Check = lambda: None) -> list[asking.Reply]:
        """Returns a model's replies to the probes."""
        self.loaded_model.load(model)
        with or_cannot_mark(), _watched("trying the probes", check) as advance:
            return asking.ask(self.loaded_model, probes, progress=advance)

    def mark(
        self,
        base: bytes,
        ordinary: models.Weights,
        probes: Probes,
        marks: Sequence[bool],
        pace: Pace,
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
def _watched(activity: str, check: Check) -> Iterator[Progress]:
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
