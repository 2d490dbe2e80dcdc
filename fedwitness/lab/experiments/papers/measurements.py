"""Takes a trial's measurements beside the verdicts. Each function fills in its part of the leaver's results."""

from contextlib import suppress

import numpy as np
import torch

from chaincode.watermark import hypothesis_test
from fedwitness.lab.experiments.erasure import off_ledger
from fedwitness.lab.experiments.papers import gradcam, membership_inference
from fedwitness.lab.experiments.papers.adversaries import ADVERSARIES, ServerResources
from fedwitness.lab.experiments.papers.scales import Scale
from fedwitness.lab.experiments.papers.sites import Roles, as_examples
from fedwitness.lab.experiments.papers.trial_spec import Attention, LeaverResult, Trace
from fedwitness.lab.simulation.erasure import judge_copy, request_of
from fedwitness.lab.simulation.federation import Simulation
from fedwitness.lab.simulation.snapshots import World
from fl_core.messages.generated import records_pb2 as pb
from fl_core.tensors import tensor_file
from fl_nodes.data import Examples
from fl_nodes.ml import models
from fl_nodes.watermark import CannotMark, Probes, messages
from fl_nodes.watermark.a2e.algorithm import FEWEST_PROBES
from fl_nodes.watermark.controlled.interface import interface_of

_SERVER_EXAMPLES = 1000


def model_of(world: World) -> bytes:
    with world.open() as simulation:
        return simulation.gateway.store.read(simulation.state.model)


def study_marking(world: World, cast: Roles, left: LeaverResult) -> None:
    """Runs membership inference on the leaver's last update, added to its base in full and at its share."""
    with world.open() as simulation:
        state, loaded_model, store = simulation.state, simulation.loaded_model, simulation.gateway.store
        request, own = request_of(simulation, cast.leaver), world.sites[cast.leaver]
        probes, marks = _watermark(simulation, cast.leaver)
        interface = interface_of(loaded_model.definition)
        left.similarity = cast.similarity(probes, interface)
        outsiders = membership_inference.alike(world.test, own)
        pairs = {"data": (own, outsiders)}
        loaded_model.load(store.read(state.rounds[request.mark.commitment_round].base_model))
        with suppress(CannotMark):
            unseen = cast.method.probes(loaded_model.module, outsiders, seed=world.seed)
            pairs["marks"] = marks, as_examples(unseen, interface)

        round_ = state.rounds[request.mark.marked_round]
        update = off_ledger.stored(simulation, state.updates.get(round_.number, request.participant) or pb.Update())
        views: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {name: [] for name in pairs}
        for factor in (1, 1 / len(round_.selected)):
            loaded_model.load(off_ledger.add(simulation, store.read(round_.base_model), [(factor, update)]))
            for name, (members, others) in pairs.items():
                views[name].append(
                    (
                        membership_inference.confidences(loaded_model.module, members),
                        membership_inference.confidences(loaded_model.module, others),
                    )
                )
    left.membership = {name: membership_inference.attack_accuracy(each, world.seed) for name, each in views.items()}


def face_adversaries(world: World, site: int, method: str, left: LeaverResult) -> None:
    """Has each adversary change the current model, and answer the leaver's test from the result."""
    served = {}
    with world.open() as simulation:
        loaded_model, store = simulation.loaded_model, simulation.gateway.store
        untrained = loaded_model.load(store.read(simulation.state.rounds[0].model))
        means = ServerResources(_pooled(world, site), simulation.learners[site].recipe, untrained, world.seed)
        for name, adversary in ADVERSARIES.items():
            loaded_model.load(store.read(simulation.state.model))
            adversary(loaded_model.module, means)
            served[name] = tensor_file.encode(models.weights_of(loaded_model.module), bytes(32))
    left.servers |= {f"{method}, then {name}": judge_copy(world, site, model) for name, model in served.items()}


def retrain_longer(retrained: World, site: int, scale: Scale, left: LeaverResult) -> None:
    with retrained.copy() as longer:
        with longer.open() as simulation:
            depth = simulation.state.head.depth
        longer.train_to(depth + scale.rounds)
        left.servers["retrain, for longer"] = judge_copy(retrained, site, model_of(longer))


def trace_without_unlearning(trained: World, marked: World, site: int, scale: Scale, left: LeaverResult) -> None:
    with marked.copy() as world, world.open() as simulation:
        depth = simulation.state.head.depth
        left.traces["natural forgetting"] = _trace(world, simulation, site, scale, unlearn=False)
    with trained.copy() as world:
        world.train_to(depth)
        with world.open() as simulation:
            left.traces["normal training"] = _trace(world, simulation, site, scale, unlearn=False)


def trace_unlearning(marked: World, site: int, method: str, scale: Scale, left: LeaverResult) -> None:
    with marked.copy() as world, world.open() as simulation:
        left.traces[method] = _trace(world, simulation, site, scale, unlearn=True)


def compare_attention(marked: World, site: int, by_server: dict[str, bytes]) -> Attention:
    """Compares each model's heat maps on the marks with those of the first, which is the marked one."""
    with marked.open() as simulation:
        inputs, labels = _watermark(simulation, site)[1].batch(slice(FEWEST_PROBES))
        maps = {}
        for name, model in by_server.items():
            simulation.loaded_model.load(model)
            maps[name] = gradcam.heat_maps(simulation.loaded_model.module, inputs, labels)
    before = next(iter(maps.values()))
    return Attention(
        probe=gradcam.flattened(inputs)[0].double().round(decimals=2).tolist(),
        maps={name: each[0].double().round(decimals=2).tolist() for name, each in maps.items()},
        likeness={name: gradcam.likeness(before, each) for name, each in maps.items()},
    )


def _watermark(simulation: Simulation, site: int) -> tuple[Probes, Examples]:
    """Returns all the leaver's probes, and those that are marks."""
    progress = simulation.nodes[site].member.folder.erasures()[-1].progress
    probes = messages.kept_in(progress)
    marks = np.array(hypothesis_test.toss(progress.mark, progress.seed, progress.coin_model))
    return probes, as_examples(probes, interface_of(simulation.loaded_model.definition)).subset(np.flatnonzero(marks))


def _pooled(world: World, leaver: int) -> Examples:
    each = slice(_SERVER_EXAMPLES // (len(world.sites) - 1))
    batches = [examples.batch(each) for site, examples in enumerate(world.sites) if site != leaver]
    inputs, labels = (torch.cat(parts) for parts in zip(*batches, strict=True))
    return Examples(inputs, labels)


def _trace(world: World, simulation: Simulation, site: int, scale: Scale, *, unlearn: bool) -> Trace:
    trace, seen = Trace(), None

    def follow() -> bool:
        nonlocal seen
        if seen != simulation.state.head.model_round:
            seen = simulation.state.head.model_round
            trace.test.append(simulation.accuracy(world.test))
            trace.own.append(simulation.accuracy(world.sites[site]))
        return len(trace.test) > scale.later_rounds

    simulation.run(follow, unlearn=unlearn)
    return trace
