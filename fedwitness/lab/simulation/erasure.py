"""Has a server answer an erasure request in a simulation, and the leaver test it.

A dishonest server can do nothing on the ledger but train on and say that it is done. Off it, it may answer from any
weights, and sign the answers with the digest of the model that the ledger names.
"""

from collections.abc import Iterable
from contextlib import nullcontext

from pydantic import BaseModel

from chaincode.erasure.answer import OwnChecks, answer_to
from chaincode.watermark import hypothesis_test
from fedwitness.audit.evidence.repeated_test import repeat_test
from fedwitness.lab.simulation.federation import Simulation
from fedwitness.lab.simulation.snapshots import World
from fl_core.base.errors import Failed
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from gateway.rpc.predictions import Predictions


class Judged(BaseModel):
    """Holds the ledger's verdict on one server, and the figures behind it."""

    verdict: str
    finding: str
    doubt: str
    gap: float | None  # None where the leaver had no watermark to test
    accuracy: float  # on the test set, of the weights that answered
    marks_right: float | None = None  # as a share
    audited: str = ""  # the verdict of an auditor who repeats the test from the store, where that can be done


def request_erasure(simulation: Simulation, site: int, records: Iterable[int] = ()) -> pb.Request:
    """Has the site mark and file its request, which the gateway does not yet act on."""
    simulation.leave(site, records=records, mark=True)
    simulation.run(lambda: simulation.request_of(site) is not None, unlearn=False)
    return request_of(simulation, site)


def unlearn(world: World, site: int) -> int:
    """Has the gateway carry out the site's request, and returns how many rounds that took."""
    with world.open() as simulation:
        simulation.run(lambda: _is_done(request_of(simulation, site)))
        since = request_of(simulation, site).through
        return sum(each.number > since and each.status == pb.Round.CLOSED for each in simulation.state.rounds.all())


def judge_copy(world: World, site: int, served: bytes | None = None) -> Judged:
    with world.copy() as copy:
        return judge(copy, site, served)


def judge(world: World, site: int, served: bytes | None = None) -> Judged:
    """Has the server declare the request done and the leaver test it. The answers come from `served`, if given."""
    with world.open() as simulation:
        if not _is_done(request := request_of(simulation, site)):
            simulation.gateway.submit("declare_done", pb.RequestId(request=request.id))
        if served is None:
            accuracy = simulation.loaded_model.accuracy(named_model(simulation, site), world.test)
        else:
            accuracy = simulation.loaded_model.accuracy(served, world.test)
            _serve(simulation, served)
        answer = simulation.verify_unlearning(site).answer
        audited = _audited(simulation, answer.request)
    request, test = answer.request, answer.request.test
    tested = request.HasField("test")
    return Judged(
        verdict=answer.verdict,
        finding=pb.Finding.Name(answer.judged.finding),
        doubt=pb.Test.Doubt.Name(test.doubt) if test.doubt else "",
        gap=float(hypothesis_test.gap(test.counts, request.mark.pairs)) if tested else None,
        accuracy=accuracy,
        marks_right=test.counts.marks_right / request.mark.pairs if tested else None,
        audited=audited,
    )


def _audited(simulation: Simulation, request: pb.Request) -> str:
    if not (request.mark.probes and request.HasField("test")):
        return ""
    state, store = simulation.state, simulation.gateway.store
    found = repeat_test(state, lambda digests: nullcontext(store), request)
    return answer_to(state, request, simulation.clock(), OwnChecks(false_answers=found.false_answers)).verdict


def named_model(simulation: Simulation, site: int) -> bytes:
    """Returns the file of the model by which the ledger judges the site's request."""
    answer = answer_to(simulation.state, request_of(simulation, site), simulation.clock())
    return simulation.gateway.store.read(answer.judged.model)


def request_of(simulation: Simulation, site: int) -> pb.Request:
    request = simulation.request_of(site)
    if request is None:
        raise Failed(f"the federation came to a halt before site {site + 1} filed its request")
    return request


class _Substitute(Predictions):
    """Answers queries from other weights than those that it signs for."""

    def __init__(self, simulation: Simulation, served: bytes) -> None:
        super().__init__(simulation.gateway)
        self._served = served

    def weights(self, model: bytes) -> bytes:
        return self._served


def _serve(simulation: Simulation, served: bytes) -> None:
    def predict(query: api.Query) -> pb.Signed:
        return _Substitute(simulation, served).answer(query)

    simulation.link.predict = predict  # type: ignore[method-assign]


def _is_done(request: pb.Request) -> bool:
    return any(attempt.done_ms for attempt in request.attempts)
