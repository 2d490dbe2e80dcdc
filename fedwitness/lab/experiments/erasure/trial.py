"""Runs one leaver's trial: it marks once, and every kind of server then answers a copy of the same request."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache

import numpy as np

from chaincode.aggregation.rules import RULE_NAMED
from chaincode.crypto.statistics import fisher_p
from chaincode.rounds.lifecycle import is_selected
from chaincode.watermark import coin, hypothesis_test
from fedwitness.lab.experiments.erasure import off_ledger
from fedwitness.lab.experiments.erasure.results import HONEST, RETRAINING, Marking, training_on
from fedwitness.lab.simulation.erasure import Judged, judge, judge_copy, request_erasure, request_of, unlearn
from fedwitness.lab.simulation.snapshots import World
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import decode


def mark(world: World, site: int) -> Marking:
    """Has the site mark and file its request, and returns how that went. Nothing is yet done about it."""
    with world.open() as simulation:
        decided = simulation.state.head.last_round
        request, state = request_erasure(simulation, site), simulation.state
        draws = [state.rounds[number] for number in range(decided + 1, request.through + 1)]
        gap = cost = None
        if request.HasField("mark"):
            gap = float(hypothesis_test.gap(request.mark.counts, request.mark.pairs))
            unmarked = off_ledger.without_marking(simulation, request)
            cost = simulation.loaded_model.accuracy(unmarked, world.test) - simulation.accuracy(world.test)
        return Marking(
            gap=gap,
            turns=sum(number >= decided for number in request.rounds),
            draws=len(draws),
            drawn=sum(is_selected(round_, request.participant) for round_ in draws),
            cost=cost,
        )


def face_servers(world: World, site: int, delays: Sequence[int]) -> tuple[dict[str, Judged], list[bool]]:
    """Returns each server's verdict, and which probes the honestly retrained model got right.

    It uses `world` up.
    """
    with world.open() as simulation:
        request, state, store = request_of(simulation, site), simulation.state, simulation.gateway.store
        depth, marked, untrained = state.head.depth, store.read(state.model), store.read(state.rounds[0].model)
        before_mark = off_ledger.before_mark(simulation, request)
        less_marked = off_ledger.less_marked_updates(simulation, request)

    servers = {}
    with world.copy() as retrained:
        unlearn(retrained, site)
        lies = {
            "retraining, answering from the marked model": judge_copy(retrained, site, marked),
            "retraining, serving a broken model": judge_copy(retrained, site, untrained),
        }
        servers[RETRAINING] = judge(retrained, site)
        right = _probes_right(retrained, site)
    for method in HONEST[1:] if RULE_NAMED[world.settings.aggregation].is_mean else ():
        with world.copy(unlearning=method) as corrected:
            unlearn(corrected, site)
            servers[method] = judge(corrected, site)

    servers |= lies
    servers["going back to before the mark"] = judge_copy(world, site, before_mark)
    servers["subtracting the marked updates"] = judge_copy(world, site, less_marked)
    servers["doing nothing"] = judge_copy(world, site)
    for delay in sorted(delays):
        world.train_to(depth + delay)
        servers[training_on(delay)] = judge_copy(world, site)
    return servers, right


def accusations(right: Sequence[bool], alpha: Fraction, tosses: int, seed: Sequence[int]) -> int:
    """Counts the other coins under which these same answers would have been found to hold the watermark."""
    random, pairs, total = np.random.default_rng(seed), len(right) // 2, sum(right)

    @cache
    def accused(marks_right: int) -> bool:
        return fisher_p(marks_right, total - marks_right, pairs) <= alpha

    hits = np.array(right)
    coins = (coin.toss(random.bytes(32), random.bytes(32), len(right)) for _ in range(tosses))
    return sum(accused(int(hits[marks].sum())) for marks in coins)


def _probes_right(world: World, site: int) -> list[bool]:
    with world.open() as simulation:
        request, state = request_of(simulation, site), simulation.state
        if (signed := state.outcomes.get(request.id)) is None:
            return []
        outcome = decode(pb.Outcome, signed.body)
        answers = hypothesis_test.read_answers(state, outcome).labels[: 2 * request.mark.pairs]
        return [answer == label for answer, label in zip(answers, outcome.labels, strict=False)]
