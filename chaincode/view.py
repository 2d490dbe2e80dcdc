"""The one read that nodes make. Many ask at once, each with a nonce, so that one endorsement serves them all."""

from collections import defaultdict

from chaincode.crypto import accumulator
from chaincode.erasure import lineage
from chaincode.erasure.fitness import tainting_requests
from chaincode.erasure.grounds import grounds_of
from chaincode.erasure.verdict import old_verdict, verdict_on
from chaincode.rounds import lifecycle
from chaincode.state import LedgerState, statement_of
from fl_core.ledger.contract_api import Call, Refused
from fl_core.messages.generated import records_pb2 as pb

MAX_ASKS = 1024
MAX_ABSENT = 64


def askers_per_read(head: pb.Head) -> int:
    """Returns how many nodes share one read. Each read scans a round's updates, so their number must not grow."""
    return min(max(head.enrolled // 16, 64), MAX_ASKS)


def check_ask(ask: pb.Ask) -> None:
    if len(ask.nonce) != 16 or len(ask.participant) != 16 or len(ask.request) not in (0, 16):
        raise Refused("a nonce, a participant and a request are 16 bytes each")
    if len(ask.absent) > MAX_ABSENT or any(len(digest) != 32 for digest in ask.absent):
        raise Refused(f"ask about at most {MAX_ABSENT} updates, each by its 32-byte digest")


def view(state: LedgerState, call: Call, asked: pb.Asks) -> pb.View:
    if len(asked.asks) > MAX_ASKS:
        raise Refused(f"a read serves at most {MAX_ASKS} askers")
    for ask in asked.asks:
        check_ask(ask)
    head = state.head
    numbers = sorted({head.last_round, head.model_round, *(ask.round for ask in asked.asks)})
    shown = pb.View(federation=state.federation, head=head)
    shown.rounds.extend(round_ for round_ in state.rounds.many([(number,) for number in numbers]) if round_)
    state.participants.many([(ask.participant,) for ask in asked.asks])
    state.updates.many([(n, ask.participant) for ask in asked.asks for n in (head.last_round, ask.round)])

    wanting = defaultdict(list)
    for ask in asked.asks:
        reply = shown.replies.add(
            participant=state.participants.get(ask.participant),
            answered=state.updates.get(head.last_round, ask.participant) is not None,
            update=state.updates.get(ask.round, ask.participant),
        )
        if ask.taint:
            reply.tainting.extend(tainting_requests(state))
        wanting[ask.round].append((ask, reply))
        if ask.request and (request := state.requests.get(ask.request)):
            _show_request(state, request, call.time_ms, reply)
    for round_ in shown.rounds:
        if round_.accumulators and round_.number in wanting:
            _add_witnesses(lifecycle.members(state, round_), wanting[round_.number])
    return shown


def _add_witnesses(members: list[bytes], askers: list[tuple[pb.Ask, pb.Reply]]) -> None:
    own = [statement_of(reply.update).update for _, reply in askers]
    wanted = sorted({*filter(None, own), *(digest for ask, _ in askers for digest in ask.absent)})
    witnesses = dict(zip(wanted, accumulator.witnesses(members, wanted), strict=True))
    for digest, (ask, reply) in zip(own, askers, strict=True):
        reply.witness = witnesses.get(digest, b"")
        reply.absences.extend(witnesses[absent] for absent in ask.absent)


def _show_request(state: LedgerState, request: pb.Request, time_ms: int, reply: pb.Reply) -> None:
    reply.request.CopyFrom(request)
    reply.verdict.CopyFrom(verdict_on(state, request, time_ms))
    if state.in_force.one_answer:
        reply.MergeFrom(
            pb.Reply(grounds=grounds_of(state, request, time_ms), old_verdict=old_verdict(state, request, time_ms))
        )
    if reply.verdict.kind != pb.Verdict.PENDING and reply.verdict.lineage == pb.CLEAN:
        for round_ in lineage.line(state, reply.verdict.model_round):
            if round_.accumulators:
                updates = lifecycle.members(state, round_)
                reply.line.add(round=round_.number, accumulators=round_.accumulators, updates=updates)
