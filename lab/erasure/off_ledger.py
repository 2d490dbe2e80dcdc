"""Models that the ledger never sees: a dishonest server's, and the one that no marking would have given."""

from collections.abc import Sequence

from chaincode import finding
from chaincode.lineage import line
from chaincode.records import statement_of
from chaincode.rounds import used_updates
from fl_nodes.models import Weights
from lab.simulation import Simulation
from wire import records_pb2 as pb
from wire import tensors

_NO_SALT = bytes(32)


def before_mark(simulation: Simulation, request: pb.Request) -> bytes:
    rounds = _since_mark(simulation, request)
    return simulation.gateway.store.read(rounds[0].base_model if rounds else simulation.records.model)


def less_marked_updates(simulation: Simulation, request: pb.Request) -> bytes:
    terms = [
        (-update.weight / round_.total_weight, stored(simulation, update))
        for round_ in _since_mark(simulation, request)
        if (update := simulation.records.updates.get(round_.number, request.participant))
    ]
    return add(simulation, simulation.gateway.store.read(simulation.records.model), terms)


def without_marking(simulation: Simulation, request: pb.Request) -> bytes:
    """The rounds since the mark began, with the same sites in each and ordinary updates only."""
    learners = {node.member.id: learner for node, learner in zip(simulation.nodes, simulation.learners, strict=True)}
    model = before_mark(simulation, request)
    for index, round_ in enumerate(_since_mark(simulation, request)):
        terms = []
        for update in used_updates(simulation.records, round_):
            who = statement_of(update).participant
            # The others' first updates owe nothing to the mark, and sharing them takes noise out of the comparison.
            untouched = index == 0 and who != request.participant
            step = stored(simulation, update) if untouched else learners[who].train(model).update
            terms.append((update.weight / round_.total_weight, step))
        model = add(simulation, model, terms)
    return model


def _since_mark(simulation: Simulation, request: pb.Request) -> list[pb.Round]:
    """The current line, from the leaver's first marked update on."""
    if not request.HasField("mark"):
        return []
    earliest = finding.first_marking_round(request.mark)
    first = min(number for number in request.rounds if number >= earliest)
    records = simulation.records
    return [round_ for round_ in line(records, records.head.model_round) if round_.number >= first]


def stored(simulation: Simulation, update: pb.Update) -> Weights:
    gateway = simulation.gateway
    return tensors.decode(gateway.store.read(statement_of(update).update), gateway.update_layout).tensors


def add(simulation: Simulation, model: bytes, terms: Sequence[tuple[float, Weights]]) -> bytes:
    base = tensors.decode(model, simulation.network.layout).tensors
    moved = {name: tensor + sum(factor * step[name] for factor, step in terms) for name, tensor in base.items()}
    return tensors.encode({name: tensor.astype(base[name].dtype) for name, tensor in moved.items()}, _NO_SALT)
