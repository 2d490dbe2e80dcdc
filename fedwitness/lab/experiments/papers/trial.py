"""Runs one trial: a site marks and leaves a copy of a trained federation, and each server answers the request."""

import math
from dataclasses import replace

import numpy as np

from chaincode.watermark import hypothesis_test
from fedwitness.lab.experiments.erasure import off_ledger
from fedwitness.lab.experiments.papers import measurements
from fedwitness.lab.experiments.papers.scales import Scale
from fedwitness.lab.experiments.papers.sites import Roles, method_for
from fedwitness.lab.experiments.papers.trial_spec import DEFAULT, Case, LeaverResult
from fedwitness.lab.simulation.erasure import judge, judge_copy, request_erasure, unlearn
from fedwitness.lab.simulation.snapshots import World
from fl_nodes.watermark.a2e.algorithm import FEWEST_PROBES

NOTHING = "nothing"


def run(trained: World, case: Case, scale: Scale) -> list[LeaverResult]:
    order = np.random.default_rng(trained.seed).permutation(len(trained.sites)).tolist()
    order.sort(key=lambda site: len(trained.sites[site]) < FEWEST_PROBES)  # too small to show anything, so last
    casts = [_cast(trained, case, scale, site) for site in order[case.leaver :][: case.in_a_row]]
    return [_alone(trained, case, scale, casts[0])] if case.in_a_row == 1 else _in_a_row(trained, case, scale, casts)


def _alone(trained: World, case: Case, scale: Scale, cast: Roles) -> LeaverResult:
    site = cast.leaver
    with replace(trained, equip=cast.equip).copy() as marked:
        left = _mark(marked, case, cast)
        if left.marks_right is None:
            case = case.model_copy(update={"adversaries": False, "traced": False})
        else:
            measurements.study_marking(marked, cast, left)
        models = {NOTHING: measurements.model_of(marked)}
        if case.traced:
            measurements.trace_without_unlearning(trained, marked, site, scale, left)
        if case.adversaries:
            measurements.face_adversaries(marked, site, NOTHING, left)
        for method in case.servers:
            with marked.copy(unlearning=method) as world:
                if case.traced:
                    measurements.trace_unlearning(world, site, method, scale, left)
                left.rounds[method] = unlearn(world, site)
                models[method] = measurements.model_of(world)
                if case.adversaries:
                    measurements.face_adversaries(world, site, method, left)
                if case.traced and method == "retrain":
                    measurements.retrain_longer(world, site, scale, left)
                left.servers[method] = judge(world, site)
        if case.traced:
            left.attention = measurements.compare_attention(marked, site, models)
        left.servers[NOTHING] = judge_copy(marked, site)
    return left


def _in_a_row(trained: World, case: Case, scale: Scale, casts: list[Roles]) -> list[LeaverResult]:
    (method,), leavers = case.servers, []
    with trained.copy(unlearning=method) as shared, trained.copy() as undisturbed:
        for cast in casts:
            world = replace(shared, equip=cast.equip)
            leavers.append(left := _mark(world, case, cast))
            left.rounds[method] = unlearn(world, cast.leaver)
            left.servers[method] = judge(world, cast.leaver)
            if method == "scale":
                with world.open() as simulation:
                    simulation.run(lambda: not simulation.state.head.unfinished)
                    depth = simulation.state.head.depth + scale.later_rounds // 2
                left.recovered_accuracy = _accuracy_at(world, depth)
                left.undisturbed_accuracy = _accuracy_at(undisturbed, depth)
    return leavers


def _cast(trained: World, case: Case, scale: Scale, site: int) -> Roles:
    erased = trained.sites[site].subset(_erased(trained, case, site))
    method = method_for(case, trained.settings, scale.a2e_epochs)
    return Roles(method, site, case.colluders, erased if case.partial and case.watermark != DEFAULT else None)


def _erased(world: World, case: Case, site: int) -> list[int]:
    count = len(world.sites[site])
    return np.random.default_rng(world.seed).permutation(count)[: math.ceil(case.partial * count)].tolist()


def _mark(world: World, case: Case, cast: Roles) -> LeaverResult:
    with world.open() as simulation:
        decided = simulation.state.head.last_round
        request = request_erasure(simulation, cast.leaver, _erased(world, case, cast.leaver))
        mark, marked = request.mark, request.HasField("mark")
        left = LeaverResult(
            site=cast.leaver,
            marks_right=mark.counts.marks_right / mark.pairs if marked else None,
            gap=float(hypothesis_test.gap(mark.counts, mark.pairs)) if marked else None,
            turns=sum(number >= decided for number in request.rounds),
            marking_seconds=cast.seconds,
            accuracy=simulation.accuracy(world.test),
        )
        if marked and case.costed:
            left.unmarked_accuracy = simulation.loaded_model.accuracy(
                off_ledger.without_marking(simulation, request), world.test
            )
        return left


def _accuracy_at(world: World, depth: int) -> float:
    world.train_to(depth)
    with world.open() as simulation:
        return simulation.accuracy(world.test)
