"""Runs `fl-lab simulate`: trains a federation on one data set, and optionally has some of its sites leave."""

import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from chaincode.federation_yaml import Settings, load
from chaincode.verdict_text import facts
from fedwitness.lab.data import sample
from fedwitness.lab.data.split import shares
from fedwitness.lab.simulation.federation import Simulation
from fedwitness.lab.simulation.workers import Workers
from fl_core.base.errors import BadInput
from fl_core.base.files import write_private
from fl_core.ledger.consortium.folder import Consortium
from fl_core.messages.generated.node_pb2 import Setup
from fl_nodes.data import Examples, has_test, read
from fl_nodes.ml.choosing import task_of
from fl_nodes.ml.task import Task
from fl_nodes.ml.task_data import Items, open_part, open_training


@dataclass(frozen=True)
class Division:
    """Says which data set is divided among how many sites, and how."""

    source: Path
    sites: int
    dirichlet: float | None
    limit: int | None
    seed: int


@dataclass(frozen=True)
class SimulationResult:
    """What a simulation came to. The accuracies are on the data's test part, if it has one."""

    folder: Path
    rounds: int
    test_accuracy: float | None
    test_accuracy_by_round: dict[int, float]
    requests: list[dict[str, Any]]
    seconds: float
    validation_by_round: dict[int, dict[str, float]] = field(default_factory=dict)  # a task's own figures

    def facts(self) -> dict[str, Any]:
        """Returns what `fl-lab simulate --json` prints."""
        unshown = {"folder"} if self.validation_by_round else {"folder", "validation_by_round"}
        return {key: value for key, value in asdict(self).items() if key not in unshown}

    def render(self) -> str:
        """Returns what `fl-lab simulate` prints."""
        accuracy = f"; test accuracy {self.test_accuracy:.2%}" if self.test_accuracy is not None else ""
        lines = [f"{self.rounds} rounds in {self.seconds} s{accuracy}."]
        lines += [f"request {each['request']}: {each['verdict']}" for each in self.requests]
        return "\n".join([*lines, f"`audit verify --all --dir {self.folder}` checks its ledger."])


def simulate(
    folder: str | Path = "simulation",
    *,
    config: str | Path | Settings | None = None,
    task: str | type[Task] | Task | None = None,
    data: str | Path = sample.FOLDER,
    sites: int = 5,
    dirichlet: float | None = None,
    limit: int | None = None,
    seed: int = 0,
    leave: Sequence[int] = (),
    device: str = "auto",
    workers: int | None = None,
    say: Callable[[str], None] = lambda line: None,
) -> SimulationResult:
    """Runs a whole federation on this machine, as `fl-lab simulate` does. A second run on the folder carries on.

    `data` is divided among the sites, and those that `leave` numbers, from 1, leave when training has ended.
    `config` is a federation.yaml or its keys, `task` takes the place of its own, and `say` is told of each new model.
    """
    folder, division = Path(folder).resolve(), Division(Path(data).resolve(), sites, dirichlet, limit, seed)
    settings = load(Path(config)) if isinstance(config, str | Path) else config or Settings()
    settings = settings.with_task(task)
    if any(not 1 <= site <= division.sites for site in leave):
        raise BadInput(f"--leave takes a site's number, from 1 to {division.sites}")
    if division.sites < settings.rules().min_participants:
        raise BadInput(
            f"this federation needs {settings.rules().min_participants} participants to start; raise --sites"
        )
    held, test = (_task_shares if settings.task else _classifier_shares)(settings, division)
    _claim(folder, division)
    began = time.monotonic()
    with ExitStack() as stack:
        count = workers or _usual_workers(settings.rules().participants_per_round or division.sites)
        pool = stack.enter_context(closing(Workers(count, test))) if count > 1 and not settings.task else None
        simulation = Simulation(folder, settings, held, seed=division.seed, device=device, workers=pool)
        stack.callback(simulation.close)
        scores = _Scores(simulation, test, say)
        scores.run()
        for site in leave:
            if simulation.request_of(site - 1) is None:
                say(f"site {site} leaves")
                simulation.leave(site - 1)
        scores.run()
        answers = [simulation.verify_unlearning(site - 1).answer for site in leave]
        head = simulation.state.head
        return SimulationResult(
            folder,
            rounds=head.last_round,
            test_accuracy=scores.last_accuracy(),
            test_accuracy_by_round=scores.by_round,
            requests=[facts(answer) for answer in answers],
            seconds=round(time.monotonic() - began, 1),
            validation_by_round=scores.validation,
        )


def _classifier_shares(settings: Settings, division: Division) -> tuple[list[Any], Any]:
    """Returns each site's examples, and the test part if there is one."""
    definition, setup = settings.definition(), Setup(data=str(division.source))
    examples = read(definition, setup).examples
    test = read(definition, setup, "test").examples if has_test(division.source) else None
    parts = shares(examples.labels.numpy(), division.sites, dirichlet=division.dirichlet, seed=division.seed)
    return [examples.subset(part[: division.limit]) for part in parts], test


def _task_shares(settings: Settings, division: Division) -> tuple[list[Any], Any]:
    """Returns each site's items, with all of a subject's at one site, and the validation part if there is one."""
    if division.dirichlet is not None:
        raise BadInput("--dirichlet skews classes, which a task need not have; give `Simulation` each site's own data")
    task = task_of(settings.definition(), Setup(task=settings.task))
    items, validation = open_training(task, division.source).examples, open_part(task, division.source, "validation")
    subjects = [each.hex() for each in items.fingerprints()] if items.has_subjects else np.arange(len(items))
    distinct, subject_of = np.unique(subjects, return_inverse=True)
    parts = shares(distinct, division.sites, dirichlet=None, seed=division.seed)
    held = [items.subset(np.flatnonzero(np.isin(subject_of, part))[: division.limit]) for part in parts]
    return held, validation.examples if validation else None


def _usual_workers(sites_per_round: int) -> int:
    """Returns the default number of workers: one to train on each core, and one to score between rounds."""
    cores = os.cpu_count() or 1
    return min(cores, sites_per_round) + 1 if cores > 1 else 1


class _Scores:
    """Announces each new model, with its test accuracy. Workers find that while the next rounds train."""

    def __init__(self, simulation: Simulation, test: Examples | Items | None, say: Callable[[str], None]) -> None:
        self.by_round: dict[int, float] = {}
        self.validation: dict[int, dict[str, float]] = {}
        self._simulation, self._test, self._say = simulation, test, say
        self._seen = simulation.state.head.model_round
        self._awaited: deque[tuple[int, Future[float]]] = deque()

    def run(self) -> None:
        while self._simulation.step():
            self._look()
            while self._awaited and self._awaited[0][1].done():
                self._announce_next()
        while self._awaited:
            self._announce_next()

    def last_accuracy(self) -> float | None:
        """Returns the current model's test accuracy, if it is a classifier with test data."""
        if not isinstance(self._test, Examples):
            return None
        return self.by_round.get(self._simulation.state.head.model_round) or self._simulation.accuracy(self._test)

    def _look(self) -> None:
        simulation = self._simulation
        number = simulation.state.head.model_round
        if number == self._seen:
            return
        self._seen = number
        if not self._test:
            self._say(f"model of round {number}")
        elif isinstance(self._test, Items):
            self.validation[number] = simulation.score(self._test)
            figures = ", ".join(f"{name} {value:.4g}" for name, value in self.validation[number].items())
            self._say(f"model of round {number}: validation {figures}")
        elif simulation.workers:
            model = simulation.gateway.store.read(simulation.state.model)
            self._awaited.append((number, simulation.workers.score(simulation.loaded_model, model)))
        else:
            self._announce(number, simulation.accuracy(self._test))

    def _announce_next(self) -> None:
        number, score = self._awaited.popleft()
        self._announce(number, score.result())

    def _announce(self, number: int, accuracy: float) -> None:
        self.by_round[number] = accuracy
        self._say(f"model of round {number}: test accuracy {accuracy:.1%}")


def _claim(folder: Path, division: Division) -> None:
    """Marks the folder as this simulation's, so that it never joins a real federation or swaps its data half-way."""
    record, wanted = folder / "sites" / "division", repr(asdict(division)).encode()
    if record.exists() and record.read_bytes() != wanted:
        raise BadInput(f"{folder} holds a simulation with other data, sites or seed; name a new folder with --dir")
    if not record.exists() and Consortium.exists(folder):
        raise BadInput(f"{folder} holds a federation that is not a simulation; name a new folder with --dir")
    write_private(record, wanted)
