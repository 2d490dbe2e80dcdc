"""Carries out the gateway's side of an erasure: unlearn, delete, and declare it done.

The contract, not the gateway, decides how far back to go and what is retired. Declaring a request done is only a claim;
the verdict is drawn from the lineage of the model that it names.
"""

from collections.abc import Sequence

from chaincode import lineage, replay, rounds
from chaincode.correction import suits_model
from chaincode.records import Records, statement_of
from chaincode.work import Work
from ledger.contract import Call, Refused
from wire import records_pb2 as pb


def unlearn(records: Records, call: Call, order: pb.Unlearn) -> None:
    """Starts an attempt at each of the requests, by the method that the gateway names."""
    head = records.head
    if order.method not in (records.federation.rules.unlearning, pb.RETRAIN):
        raise Refused("the rules allow only the federation's own method of unlearning, or retraining")
    if not suits_model(records, order.method):
        raise Refused("not every round behind this model took the plain mean of its updates, so it has to be retrained")
    if not order.requests or len(set(order.requests)) < len(order.requests):
        raise Refused("name each request once")
    requests = [records.requests[which] for which in order.requests]
    line = lineage.line(records, head.model_round)
    for request in requests:
        # Otherwise an empty second attempt would wipe out an unwelcome finding.
        owed_nothing = not lineage.debts(line, request)
        if (is_applied(request) and (owed_nothing or order.method != pb.RETRAIN)) or (
            owed_nothing and request.HasField("test")
        ):
            raise Refused(f"request {request.id.hex()} can be unlearned again only by retraining what it is owed")
        request.attempts.add(method=order.method, started_ms=call.time_ms, from_round=head.model_round)
        if request.id not in head.unfinished:
            head.unfinished.append(request.id)
    if records.open_round:
        rounds.give_up(records, call, records.open_round, pb.Round.ERASURE)

    if order.method not in (pb.SCALE, pb.SUBTRACT):
        _go_back(records, line, requests, order.method)
    elif owed := [request for request in requests if lineage.standing(line, request) == pb.TAINTED]:
        correction = rounds.begin(records, call, pb.Round.SCALE if order.method == pb.SCALE else pb.Round.SUBTRACT)
        correction.status = pb.Round.SEALED
        correction.corrects.extend(pb.Cover(participant=r.participant, through=r.through) for r in owed)
        records.rounds.put(correction, correction.number)
        for request in requests:
            request.attempts[-1].to_round = correction.number
            records.requests.put(request, request.id)
    else:
        _retire(records, requests)


def is_applied(request: pb.Request) -> bool:
    return bool(request.attempts) and request.attempts[-1].applied


def _go_back(records: Records, line: Sequence[pb.Round], requests: Sequence[pb.Request], method: pb.Unlearning) -> None:
    """Makes the newest model that owes the requests nothing the current one, to be retrained from."""
    head = records.head
    # FedEraser would only draw on the same retired rounds again.
    owed = lineage.holding if method == pb.FEDERASER else lineage.debts
    covered = {round_.number for request in requests for round_ in owed(line, request)}
    clean = line[: next((index for index, round_ in enumerate(line) if round_.number in covered), len(line))]
    newest = next(round_ for round_ in reversed(clean) if not lineage.retired_under(records, round_.number))
    head.retrain_to = max(head.retrain_to, head.depth)
    head.model_round, head.depth = newest.number, newest.depth
    head.rapid = method == pb.RAPID_RETRAIN
    if method == pb.FEDERASER:
        replay.extend(records, [round_ for round_ in line if round_.number > newest.number])
    else:
        del head.replay[:]
    _retire(records, requests)


def finish_correction(records: Records, correction: pb.Round) -> None:
    """Retires what a correction round has just replaced."""
    waiting = [records.requests[which] for which in records.head.unfinished]
    _retire(records, [r for r in waiting if r.attempts and r.attempts[-1].to_round == correction.number])


def _retire(records: Records, requests: Sequence[pb.Request]) -> None:
    """Marks for deletion the covered updates, every other model that owes them anything, and what was built on it.

    Each file is marked with the request that must delete it: the one that retired its round's model or base, unless
    that request's deletion is over. Say that A is corrected for, so its models are deleted but the others' updates stay
    on the line. If B then goes back past those rounds, their updates fall to B, since A deletes no more.
    """
    head = records.head
    erased = {round_.number: pb.Erased() for round_ in records.rounds.all()}
    for number, known in zip(erased, records.erased.many([(number,) for number in erased]), strict=True):
        erased[number].CopyFrom(known or pb.Erased())
    for request in requests:
        for number in lineage.owing_models(records, request):
            if number != head.model_round and not erased[number].model:
                erased[number].model = request.id
        for number in request.rounds:
            entry = erased[number]
            if not entry.all_updates and all(one.participant != request.participant for one in entry.updates):
                entry.updates.add(participant=request.participant, request=request.id)
        request.attempts[-1].applied, request.attempts[-1].to_round = True, head.model_round
        records.requests.put(request, request.id)
    # Updates on the current line stay, because a later approximate erasure will need them.
    on_line = {round_.number for round_ in lineage.line(records, head.model_round)}
    for number, entry in erased.items():
        if number not in on_line and not entry.all_updates:
            cause = entry.model or erased[records.rounds[number].base_round].model
            deletion_is_over = cause and records.requests[cause].attempts[-1].deleted_ms
            entry.all_updates = requests[0].id if deletion_is_over else cause
        if entry != (records.erased.get(number) or pb.Erased()):
            records.erased.put(entry, number)
    _rename_retired(records)
    records.save_head()


def _rename_retired(records: Records) -> None:
    """Reopens each done but untested request whose judged model is now retired, so that it gets another."""
    for request in records.requests.all():
        attempt = request.attempts[-1] if request.attempts else pb.Attempt()
        untested = attempt.done_ms and request.HasField("mark") and not request.HasField("test")
        if (
            untested
            and attempt.applied
            and not attempt.renaming
            and lineage.retired_under(records, attempt.model_round)
        ):
            attempt.renaming = True
            records.requests.put(request, request.id)
            if request.id not in records.head.unfinished:
                records.head.unfinished.append(request.id)


def condemned(records: Records, request: pb.Request) -> tuple[list[bytes], list[bytes]]:
    """Returns the models and the updates that must be gone for a request, whichever request first marked them."""
    owing = [number for number in lineage.owing_models(records, request) if lineage.retired_under(records, number)]
    affected, covered, updates = set(owing), set(request.rounds), []
    rounds_ = records.rounds.all()
    for round_, erased in zip(rounds_, records.erased.many([(each.number,) for each in rounds_]), strict=True):
        dropped = erased is not None and erased.all_updates == request.id
        if dropped or round_.number in affected or round_.number in covered or round_.base_round in affected:
            for statement in map(statement_of, records.updates.all(round_.number)):
                if lineage.erased_under(records, pb.FileRecord(round=round_.number, participant=statement.participant)):
                    updates.append(statement.update)
    return [records.rounds[number].model for number in owing], updates


def record_deletion(records: Records, call: Call, which: pb.RequestId, work: Work) -> None:
    """Records that a request's files are gone, once this endorser has seen that they are."""
    request = records.requests[which.request]
    if not is_applied(request) or request.attempts[-1].deleted_ms:
        raise Refused("no deletion is due for this request")
    models, updates = condemned(records, request)
    work.require_deleted(models + updates, records.model)
    rounds.end_replay(records, call)
    attempt = request.attempts[-1]
    attempt.deleted_ms, attempt.deleted_models, attempt.deleted_updates = (
        call.time_ms,
        len(models),
        len(updates),
    )
    _save(records, request)


def declare_done(records: Records, call: Call, which: pb.RequestId) -> None:
    """Records the gateway's claim that a request is done, and names the model to be judged."""
    request, head = records.requests[which.request], records.head
    # Otherwise the clean model that the replay began from could be judged, and the replay go on afterwards.
    if head.replay:
        raise Refused("FedEraser still holds stored updates; record their deletion first")
    if not request.attempts:
        request.attempts.add(started_ms=call.time_ms, from_round=head.model_round)
    attempt = request.attempts[-1]
    if attempt.done_ms and not attempt.renaming:
        raise Refused("this request has been declared done")
    attempt.model_round = _to_judge(records, attempt)
    attempt.done_ms, attempt.renaming = attempt.done_ms or call.time_ms, False
    _save(records, request)


def _to_judge(records: Records, attempt: pb.Attempt) -> int:
    """Picks the model to judge: for an approximate method its immediate output, before training wears the mark."""
    head = records.head
    if not attempt.applied or attempt.method in lineage.EXACT:
        outputs = []
    elif attempt.method == pb.FEDERASER:
        outputs = [each.number for each in lineage.line(records, head.model_round) if each.depth >= head.retrain_to]
    else:
        outputs = [attempt.to_round]
    return next((number for number in outputs if not lineage.retired_under(records, number)), head.model_round)


def _save(records: Records, request: pb.Request) -> None:
    attempt, head = request.attempts[-1], records.head
    if attempt.done_ms and attempt.deleted_ms and not attempt.renaming and request.id in head.unfinished:
        head.unfinished.remove(request.id)
        records.save_head()
    records.requests.put(request, request.id)
