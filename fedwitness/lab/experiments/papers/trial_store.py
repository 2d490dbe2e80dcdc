"""Keeps an experiment's trained federations and its trials in a folder, so that it can carry on.

A seed fixes the split, the initial weights and the leavers. Nodes draw their own secrets, as real ones do.
"""

import hashlib
import json
import shutil
import time
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from fedwitness.lab.data import catalogue
from fedwitness.lab.experiments.papers import trial
from fedwitness.lab.experiments.papers.scales import Scale
from fedwitness.lab.experiments.papers.trial_spec import Case, Trial
from fedwitness.lab.simulation.snapshots import Split, World, found
from fl_core.base.errors import BadInput
from fl_core.base.files import write_private

_DIRICHLET = 0.9


@dataclass(frozen=True)
class TrialStore:
    """Runs and keeps the trials of one data set."""

    folder: Path
    dataset: str
    source: Path
    scale: Scale
    seed: int
    device: str

    def saved(self, case: Case) -> Trial | None:
        path = self._trial_path(case)
        try:
            return Trial.model_validate_json(path.read_bytes()) if path.exists() else None
        except ValidationError:
            raise BadInput(f"{path} is damaged; delete it, and that trial will be run again") from None

    def lacks(self, case: Case) -> bool:
        """Says whether a case has yet to run, and can: a model for images takes no sound."""
        takes_images = case.keys.get("model") not in (None, "mlp", "lstm")
        return self.saved(case) is None and not (takes_images and len(catalogue.KNOWN[self.dataset].input_shape) != 3)

    def run(self, case: Case) -> None:
        started = time.process_time()
        world, training_seconds = self._trained(case)
        leavers = trial.run(world, case, self.scale)
        done = Trial(leavers=leavers, training_seconds=training_seconds, cpu_seconds=time.process_time() - started)
        write_private(self._trial_path(case), done.model_dump_json(exclude_defaults=True).encode())

    @cached_property
    def loaded(self) -> catalogue.Loaded:
        loaded = catalogue.load(self.dataset, self.source)
        order = np.random.default_rng(0).permutation(len(loaded.test))
        return replace(loaded, test=loaded.test.subset(order[: self.scale.max_test]))

    def _trained(self, case: Case) -> tuple[World, float]:
        scale = self.scale
        split = Split(case.sites or scale.sites, None if case.iid else _DIRICHLET, scale.max_examples)
        model = {"model": catalogue.KNOWN[self.dataset].paper_model} if scale.paper_models else {}
        keys = {**model, "participants_per_round": scale.per_round, **scale.keys, **case.keys}
        rounds = scale.early_rounds if case.early else scale.rounds
        folder = self._path("federations", [asdict(split), keys, rounds])
        world = replace(found(folder, self.loaded, split, keys, self.seed), device=self.device)
        if not (timing := folder / "training-seconds").exists():
            shutil.rmtree(folder, ignore_errors=True)
            world.train_to(0)  # founding is not training
            started = time.process_time()
            world.train_to(rounds)
            write_private(timing, str(time.process_time() - started).encode())
        return world, float(timing.read_bytes())

    def _trial_path(self, case: Case) -> Path:
        return self._path("trials", case.model_dump(exclude_defaults=True)).with_suffix(".json")

    def _path(self, kind: str, what: Any) -> Path:
        named = json.dumps([str(self.source), asdict(self.scale), self.seed, what], sort_keys=True)
        return self.folder / kind / self.dataset / hashlib.sha256(named.encode()).hexdigest()[:16]
