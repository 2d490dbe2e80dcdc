"""Computes models that the ledger never sees: a dishonest server's, and the one that no marking would have given."""

import os
import tempfile
from collections.abc import Sequence

from chaincode.aggregation.rules import RULES
from chaincode.erasure.lineage import line
from chaincode.rounds.close import job_of
from chaincode.rounds.jobs import compute
from chaincode.state import statement_of
from chaincode.watermark import hypothesis_test
from fedwitness.lab.simulation.federation import Simulation
from fl_core.messages.generated import records_pb2 as pb
from fl_core.store.api import FolderStore
from fl_core.tensors import tensor_file
from fl_nodes.ml.models import Weights

_NO_SALT = bytes(32)


def before_mark(simulation: Simulation, request: pb.Request) -> bytes:
    """Returns the model from just before the leaver's first marked update."""
    rounds = _since_mark(simulation, request)
    return simulation.gateway.store.read(rounds[0].base_model if rounds else simulation.state.model)


def less_marked_updates(simulation: Simulation, request: pb.Request) -> bytes:
    """Returns the current model with the leaver's marked updates subtracted.

    Under a plain mean that is their shares. Under any other rule it is the difference that each made to its round.
    """
    state, store = simulation.state, simulation.gateway.store
    terms: list[tuple[float, Weights]] = []
    for round_ in _since_mark(simulation, request):
        update = state.updates.get(round_.number, request.participant)
        if update is None:
            continue
        if RULES[round_.aggregation].is_mean and not round_.robustness.clip_norm:
            terms.append((-update.weight / round_.total_weight, stored(simulation, update)))
        else:
            others = [
                (each.weight, stored(simulation, each)) for each in state.updates.all(round_.number) if each != update
            ]
            without = _aggregate(simulation, round_, store.read(round_.base_model), others)
            terms += [(1, _weights(simulation, without)), (-1, _weights(simulation, store.read(round_.model)))]
    return add(simulation, store.read(state.model), terms)


def without_marking(simulation: Simulation, request: pb.Request) -> bytes:
    """Returns the model that the rounds since the mark began would have given with ordinary updates only."""
    learners = {node.member.id: learner for node, learner in zip(simulation.nodes, simulation.learners, strict=True)}
    model = before_mark(simulation, request)
    for index, round_ in enumerate(_since_mark(simulation, request)):
        updates = []
        for update in simulation.state.updates.all(round_.number):
            who = statement_of(update).participant
            # The others' first updates owe nothing to the mark, and sharing them takes noise out of the comparison.
            untouched = index == 0 and who != request.participant
            step = stored(simulation, update) if untouched else learners[who].train(model).update
            updates.append((update.weight, step))
        model = _aggregate(simulation, round_, model, updates)
    return model


def _aggregate(simulation: Simulation, round_: pb.Round, base: bytes, updates: Sequence[tuple[int, Weights]]) -> bytes:
    """Returns what the round's rule would have made of this base and these weighted updates."""
    job = job_of(simulation.state, round_)
    del job.inputs[:]
    with tempfile.TemporaryDirectory(dir=simulation.folder.parent) as folder:
        scratch = FolderStore(folder)
        scratch.put(simulation.gateway.store.read(job.definition))
        job.base_model = scratch.put(base)
        for weight, step in updates:
            job.inputs.add(update=scratch.put(tensor_file.encode(step, os.urandom(32))), weight=weight)
        made = compute(scratch, job, publish=True).model
        return scratch.read(made) if made else base


def _since_mark(simulation: Simulation, request: pb.Request) -> list[pb.Round]:
    """Returns the rounds of the current line, from the leaver's first marked update on."""
    if not request.HasField("mark"):
        return []
    earliest = hypothesis_test.first_marking_round(request.mark)
    first = min(number for number in request.rounds if number >= earliest)
    state = simulation.state
    return [round_ for round_ in line(state, state.head.model_round) if round_.number >= first]


def stored(simulation: Simulation, update: pb.Update) -> Weights:
    """Reads an update's tensors from the store."""
    gateway = simulation.gateway
    return tensor_file.decode(gateway.store.read(statement_of(update).update), gateway.update_layout).tensors


def _weights(simulation: Simulation, model: bytes) -> Weights:
    return tensor_file.decode(model, simulation.loaded_model.layout).tensors


def add(simulation: Simulation, model: bytes, terms: Sequence[tuple[float, Weights]]) -> bytes:
    """Returns the model plus each term's tensors times its factor."""
    base = _weights(simulation, model)
    moved = {name: tensor + sum(factor * step[name] for factor, step in terms) for name, tensor in base.items()}
    return tensor_file.encode({name: tensor.astype(base[name].dtype) for name, tensor in moved.items()}, _NO_SALT)
