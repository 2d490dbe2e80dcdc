"""The answer about a request on a Stage, as every party gives it."""

import os

from chaincode.erasure.answer import answer_in, answer_to
from chaincode.verdict_text import facts
from chaincode.view import view
from fl_core.ledger.contract_api import Call, Caller
from fl_core.messages.generated import records_pb2 as pb
from gateway.observe.snapshot import Summary


def answer(stage, which):
    """Checks that the node's answer and the gateway's status are the auditor's, and returns that."""
    state, time_ms = stage.state, stage.clock()
    request = state.requests[which]
    ours = answer_to(state, request, time_ms)
    ask = pb.Ask(nonce=os.urandom(16), participant=request.participant, request=which)
    shown = view(state, Call("view", b"", Caller("", frozenset(), b""), "", time_ms), pb.Asks(asks=[ask]))
    assert facts(answer_in(shown.federation, shown.head, shown.replies[0])) == facts(ours)
    requests = Summary(stage.consortium, stage.gateway.mirror, stage.clock).now()["requests"]
    (status,) = (each for each in requests if each["id"] == which.hex())
    assert all(status[name] == fact for name, fact in facts(ours).items() if name != "as_of")
    return ours
