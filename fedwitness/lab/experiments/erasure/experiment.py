"""Runs the trials that are still missing. A few leavers in turn leave from copies of one trained federation.

The seed fixes each federation's split, its initial weights and its leavers. Nodes draw their own secrets, as
real ones do, so selections, shuffles, probes and coins are new on every run.
"""

import tempfile
import time
from dataclasses import replace
from fractions import Fraction
from itertools import groupby
from pathlib import Path

import numpy as np

from fedwitness.lab.data import catalogue
from fedwitness.lab.experiments.erasure import results, trial
from fedwitness.lab.experiments.erasure.results import Trial
from fedwitness.lab.experiments.erasure.setting import Setting
from fedwitness.lab.simulation.snapshots import Split, World, found
from fl_core.terminal.progress import progress


def complete(source: Path, out: Path, setting: Setting, leavers: int, seed: int, device: str = "cpu") -> list[Trial]:
    """Returns the first `leavers` trials, running and saving those that `out` lacks."""
    kept = results.read(out)
    done = {each.number: each for each in kept if (each.setting, each.seed) == (setting, seed)}
    missing = [number for number in range(leavers) if number not in done]
    if missing:
        loaded = catalogue.load(setting.dataset, source)
        results.write(out, kept)  # an unwritable file should not cost a trial
    with progress(f"leavers from {setting.sites} sites") as report:
        for federation, numbers in groupby(missing, lambda number: number // setting.leavers_per_federation):
            with tempfile.TemporaryDirectory(prefix="erasure-") as scratch:
                world = replace(_found(Path(scratch) / "trained", loaded, setting, seed + federation), device=device)
                world.train_to(setting.rounds)
                for number in numbers:
                    done[number] = _trial(world, setting, seed, number)
                    kept.append(done[number])
                    results.write(out, kept)
                    report(sum(each < leavers for each in done), leavers)
    return [done[number] for number in range(leavers)]


def _found(folder: Path, loaded: catalogue.Loaded, setting: Setting, seed: int) -> World:
    keys = {"model": setting.model, "participants_per_round": setting.per_round}
    keys |= {"aggregation": setting.aggregation, "clip_norm": setting.clip_norm}
    world = found(folder, loaded, Split(setting.sites, setting.dirichlet, setting.max_examples), keys, seed)
    sites, first = list(world.sites), _leavers(setting, seed)[0]
    sites[first] = sites[first].subset(slice(setting.leaver_examples))
    return replace(world, sites=sites)


def _leavers(setting: Setting, seed: int) -> list[int]:
    return np.random.default_rng(seed).permutation(setting.sites).tolist()


def _trial(trained: World, setting: Setting, seed: int, number: int) -> Trial:
    started = time.process_time()
    site = _leavers(setting, trained.seed)[number % setting.leavers_per_federation]
    delays = [*setting.training_on, *([setting.long_training_on] if number < setting.long_trials else [])]
    with trained.copy() as world:
        marking = trial.mark(world, site)
        servers, right = trial.face_servers(world, site, delays)
    tosses = setting.tosses if right else 0
    alpha = Fraction(trained.settings.rules().alpha_ppm, 10**6)
    return Trial(
        setting=setting,
        seed=seed,
        number=number,
        site=site,
        examples=len(trained.sites[site]),
        marking=marking,
        servers=servers,
        tosses=tosses,
        accusations=trial.accusations(right, alpha, tosses, [seed, number]),
        picked_accusations=trial.accusations(right, alpha / results.COINS, tosses, [seed, number]),
        cpu_seconds=round(time.process_time() - started, 1),
    )
