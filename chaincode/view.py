"""The one read that nodes make. Many ask at once, each with a nonce, so that one endorsement serves them all."""

from collections import defaultdict

from chaincode import accumulator, lineage, rounds
from chaincode.records import Records, statement_of
from chaincode.verdict import verdict_on
from ledger.contract import Call, Refused
from wire import records_pb2 as pb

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


def view(records: Records, call: Call, asked: pb.Asks) -> pb.View:
    if len(asked.asks) > MAX_ASKS:
        raise Refused(f"a read serves at most {MAX_ASKS} askers")
    for ask in asked.asks:
        check_ask(ask)
    head = records.head
    numbers = sorted({head.last_round, head.model_round, *(ask.round for ask in asked.asks)})
    shown = pb.View(federation=records.federation, head=head)
    shown.rounds.extend(round_ for round_ in records.rounds.many([(number,) for number in numbers]) if round_)
    records.participants.many([(ask.participant,) for ask in asked.asks])
    records.updates.many([(n, ask.participant) for ask in asked.asks for n in (head.last_round, ask.round)])

    wanting = defaultdict(list)
    for ask in asked.asks:
        standing = shown.standings.add(
            participant=records.participants.get(ask.participant),
            answered=records.updates.get(head.last_round, ask.participant) is not None,
            update=records.updates.get(ask.round, ask.participant),
        )
        wanting[ask.round].append((ask, standing))
        if ask.request and (request := records.requests.get(ask.request)):
            _show_request(records, request, call.time_ms, standing)
    for round_ in shown.rounds:
        if round_.accumulators and round_.number in wanting:
            _add_witnesses(rounds.members(records, round_), wanting[round_.number])
    return shown


def _add_witnesses(members: list[bytes], askers: list[tuple[pb.Ask, pb.Standing]]) -> None:
    own = [statement_of(standing.update).update for _, standing in askers]
    wanted = sorted({*filter(None, own), *(digest for ask, _ in askers for digest in ask.absent)})
    witnesses = dict(zip(wanted, accumulator.witnesses(members, wanted), strict=True))
    for digest, (ask, standing) in zip(own, askers, strict=True):
        standing.witness = witnesses.get(digest, b"")
        standing.absences.extend(witnesses[absent] for absent in ask.absent)


def _show_request(records: Records, request: pb.Request, time_ms: int, standing: pb.Standing) -> None:
    standing.request.CopyFrom(request)
    standing.verdict.CopyFrom(verdict_on(records, request, time_ms))
    if standing.verdict.kind != pb.Verdict.PENDING and standing.verdict.lineage == pb.CLEAN:
        for round_ in lineage.line(records, standing.verdict.model_round):
            if round_.accumulators:
                updates = rounds.members(records, round_)
                standing.line.add(round=round_.number, accumulators=round_.accumulators, updates=updates)
