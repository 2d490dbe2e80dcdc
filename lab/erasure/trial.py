"""One leaver: it marks once, and every kind of server then answers a copy of the same request.

A dishonest server can do nothing on the ledger but train on and say that it is done. Off it, it may answer
from any weights, and sign the answers with the digest of the model that the ledger names.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache

import numpy as np

from chaincode import coin, finding
from chaincode.explanation import verdict_name
from chaincode.rounds import is_selected
from chaincode.statistics import fisher_p
from chaincode.verdict import verdict_on
from fl_nodes import training
from gateway.predictions import Predictions
from lab.erasure import off_ledger
from lab.erasure.results import HONEST, RETRAINING, Judged, Marking, training_on
from lab.erasure.world import World
from lab.simulation import Simulation
from wire import node_pb2 as api
from wire import records_pb2 as pb
from wire.errors import Failed
from wire.signing import decode


def mark(world: World, site: int) -> Marking:
    """Leaves the world with the request on the ledger and nothing yet done about it."""
    with world.open() as simulation:
        decided = simulation.records.head.last_round
        simulation.leave(site)
        simulation.run(lambda: simulation.request_of(site) is not None, unlearn=False)
        request, records = _request(simulation, site), simulation.records
        draws = [records.rounds[number] for number in range(decided + 1, request.through + 1)]
        gap = cost = None
        if request.HasField("mark"):
            gap = float(finding.gap(request.mark.counts, request.mark.pairs))
            unmarked = off_ledger.without_marking(simulation, request)
            cost = _accuracy(world, simulation, unmarked) - simulation.accuracy(world.test)
        return Marking(
            gap=gap,
            turns=sum(number >= decided for number in request.rounds),
            draws=len(draws),
            drawn=sum(is_selected(round_, request.participant) for round_ in draws),
            cost=cost,
        )


def face_servers(world: World, site: int, delays: Sequence[int]) -> tuple[dict[str, Judged], list[bool]]:
    """Each server's verdict, and which probes the honestly retrained model got right. It uses `world` up."""
    with world.open() as simulation:
        request, records, store = _request(simulation, site), simulation.records, simulation.gateway.store
        depth, marked, untrained = records.head.depth, store.read(records.model), store.read(records.rounds[0].model)
        before_mark = off_ledger.before_mark(simulation, request)
        less_marked = off_ledger.less_marked_updates(simulation, request)

    servers = {}
    with world.copy() as retrained:
        _unlearn(retrained, site)
        lies = {
            "retraining, answering from the marked model": _judge_copy(retrained, site, marked),
            "retraining, serving a broken model": _judge_copy(retrained, site, untrained),
        }
        servers[RETRAINING] = _judge(retrained, site)
        right = _probes_right(retrained, site)
    for method in HONEST[1:]:
        with world.copy(unlearning=method) as corrected:
            _unlearn(corrected, site)
            servers[method] = _judge(corrected, site)

    servers |= lies
    servers["going back to before the mark"] = _judge_copy(world, site, before_mark)
    servers["subtracting the marked updates"] = _judge_copy(world, site, less_marked)
    servers["doing nothing"] = _judge_copy(world, site)
    for delay in sorted(delays):
        world.train_to(depth + delay)
        servers[training_on(delay)] = _judge_copy(world, site)
    return servers, right


def accusations(right: Sequence[bool], alpha: Fraction, tosses: int, seed: Sequence[int]) -> int:
    """Under how many other coins these same answers would have been found to hold the watermark."""
    random, pairs, total = np.random.default_rng(seed), len(right) // 2, sum(right)

    @cache
    def accused(marks_right: int) -> bool:
        return fisher_p(marks_right, total - marks_right, pairs) <= alpha

    hits = np.array(right)
    coins = (coin.toss(random.bytes(32), random.bytes(32), len(right)) for _ in range(tosses))
    return sum(accused(int(hits[marks].sum())) for marks in coins)


class _Substitute(Predictions):
    def __init__(self, simulation: Simulation, served: bytes) -> None:
        super().__init__(simulation.gateway)
        self._simulation, self._served = simulation, served

    def labels(self, model: bytes, inputs: np.ndarray) -> list[int]:
        self._simulation.network.load(self._served)
        return self._simulation.network.predict(inputs)


def _unlearn(world: World, site: int) -> None:
    with world.open() as simulation:
        simulation.run(lambda: _is_done(_request(simulation, site)))


def _judge_copy(world: World, site: int, served: bytes | None = None) -> Judged:
    with world.copy() as copy:
        return _judge(copy, site, served)


def _judge(world: World, site: int, served: bytes | None = None) -> Judged:
    """The server says that it is done, and the leaver tests it. The answers come from `served`, if given."""
    with world.open() as simulation:
        if not _is_done(request := _request(simulation, site)):
            simulation.gateway.submit("declare_done", pb.RequestId(request=request.id))
        if served is None:
            named = verdict_on(simulation.records, _request(simulation, site), simulation.clock()).model
            accuracy = simulation.accuracy(world.test, named)
        else:
            accuracy = _accuracy(world, simulation, served)
            _serve(simulation, served)
        standing = simulation.verify_unlearning(site).sight.standing
    request, test = standing.request, standing.request.test
    return Judged(
        verdict=verdict_name(standing.verdict),
        finding=pb.Finding.Name(standing.verdict.finding),
        doubt=pb.Test.Doubt.Name(test.doubt) if test.doubt else "",
        gap=float(finding.gap(test.counts, request.mark.pairs)) if request.HasField("test") else None,
        accuracy=accuracy,
    )


def _serve(simulation: Simulation, served: bytes) -> None:
    def predict(query: api.Query) -> pb.Signed:
        return _Substitute(simulation, served).answer(query)

    simulation.link.predict = predict  # type: ignore[method-assign]


def _probes_right(world: World, site: int) -> list[bool]:
    with world.open() as simulation:
        request, records = _request(simulation, site), simulation.records
        if (signed := records.outcomes.get(request.id)) is None:
            return []
        outcome = decode(pb.Outcome, signed.body)
        answers = finding.read_answers(records, outcome).labels[: 2 * request.mark.pairs]
        return [answer == label for answer, label in zip(answers, outcome.labels, strict=False)]


def _accuracy(world: World, simulation: Simulation, model: bytes) -> float:
    simulation.network.load(model)
    return training.evaluate(simulation.network.module, world.test).accuracy


def _request(simulation: Simulation, site: int) -> pb.Request:
    request = simulation.request_of(site)
    if request is None:
        raise Failed(f"the federation came to a halt before site {site + 1} filed its request")
    return request


def _is_done(request: pb.Request) -> bool:
    return any(attempt.done_ms for attempt in request.attempts)
