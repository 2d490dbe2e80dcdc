"""Simulates sites that mark as a case says: leavers with any watermark, and colluders who mark but never leave."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from chaincode.federation_yaml import Settings
from chaincode.watermark import hypothesis_test
from fedwitness.lab.experiments.papers.baselines import BASELINES
from fedwitness.lab.experiments.papers.trial_spec import BOOSTED, DEFAULT, Case
from fedwitness.lab.simulation.federation import Simulation
from fl_nodes.data import Examples
from fl_nodes.ml.models import Weights
from fl_nodes.training.learner import Check, Learner, Trained
from fl_nodes.watermark import CannotMark, Pace, Probes
from fl_nodes.watermark.a2e.algorithm import AlgorithmOne
from fl_nodes.watermark.controlled.interface import ModelInterface
from fl_nodes.watermark.controlled.questions import inputs_of
from fl_nodes.watermark.method import Method, method_of


def method_for(case: Case, settings: Settings, epochs: int) -> Method[Any]:
    if case.watermark == DEFAULT:
        return method_of(settings.definition())
    keys: dict[str, Any] = {"watermark": "a2e", "a2e_epochs": epochs, "a2e_boost": case.watermark == BOOSTED}
    keys |= {"a2e_percent": 100} if case.partial else {}
    return BASELINES.get(case.watermark, AlgorithmOne)(settings.model_copy(update=keys | case.marking).definition())


def as_examples(probes: Probes, interface: ModelInterface) -> Examples:
    """Returns a classifier's probes as inputs, each labelled with the class that it asks about."""
    inputs = inputs_of(probes, range(len(probes)), interface, torch.device("cpu"))
    return Examples(inputs, torch.tensor(list(probes.labels)))


@dataclass
class Roles:
    """Says which sites leave and collude, and keeps their state from one opening of a world to the next."""

    method: Method[Any]
    leaver: int
    colluders: int
    erased: Examples | None = None  # the paper makes a partial erasure's probes from the erased records
    seconds: float = 0  # that the leaver has spent on its watermark
    pace: Pace | None = None  # the leaver's, which colluders copy
    plots: dict[int, tuple[Probes, list[bool]]] = field(default_factory=dict)  # the colluders' watermarks

    def equip(self, simulation: Simulation) -> None:
        for site, learner in enumerate(simulation.learners):
            simulation.learners[site] = (_Leaver if site == self.leaver else _Other)(self, simulation, site, learner)

    def similarity(self, probes: Probes, interface: ModelInterface) -> float | None:
        """Returns the mean cosine between one of these probes and one of a colluder's."""

        def direction(each: Probes) -> torch.Tensor:
            return functional.normalize(as_examples(each, interface).inputs.flatten(1)).mean(0)

        cosines = [float(direction(probes) @ direction(theirs)) for theirs, _ in self.plots.values()]
        return float(np.mean(cosines)) if cosines else None


class _Site(Learner):
    """Trains as an honest site does, with the case's watermark."""

    def __init__(self, cast: Roles, simulation: Simulation, site: int, honest: Learner) -> None:
        super().__init__(honest.loaded_model, honest.examples)
        self.watermark, self._cast, self._simulation, self._site = cast.method, cast, simulation, site


class _Leaver(_Site):
    """Marks, and counts the CPU time that it takes."""

    def make_probes(self, base: bytes, check: Check = lambda: None) -> Probes:
        started, cast = time.process_time(), self._cast
        source = Learner(self.loaded_model, self.examples if cast.erased is None else cast.erased)
        source.watermark = self.watermark
        probes = source.make_probes(base, check)
        cast.seconds += time.process_time() - started
        return probes

    def mark(
        self,
        base: bytes,
        ordinary: Weights,
        probes: Probes,
        marks: Sequence[bool],
        pace: Pace,
        check: Check = lambda: None,
    ) -> Weights:
        started, self._cast.pace = time.process_time(), pace
        update = super().mark(base, ordinary, probes, marks, pace, check)
        self._cast.seconds += time.process_time() - started
        return update


class _Other(_Site):
    """Trains, and plants a watermark of its own if it colludes."""

    def train(self, base: bytes) -> Trained:
        trained, plots, pace = super().train(base), self._cast.plots, self._cast.pace
        if pace is None or not self._colludes():
            return trained
        try:
            if self._site not in plots:
                probes = self.make_probes(base)
                coin = secrets.token_bytes(32)
                plots[self._site] = probes, hypothesis_test.toss(probes.blank_mark(), coin, coin)
            return replace(trained, update=self.mark(base, trained.update, *plots[self._site], pace))
        except CannotMark:
            return trained

    def _colludes(self) -> bool:
        """Says whether it marks now: in each of the leaver's marking turns, and in the last round of retraining."""
        state, nodes = self._simulation.state, self._simulation.nodes
        if not self._cast.colluders or state.open_round is None:
            return False
        selected, leaver = state.open_round.selected, nodes[self._cast.leaver].member.id
        others = [who for who in selected if who != leaver][: self._cast.colluders]
        due = leaver in selected or state.head.depth + 1 == state.head.retrain_to
        return due and nodes[self._site].member.id in others
