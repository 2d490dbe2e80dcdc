"""Carries out the gateway's side of an erasure: unlearn, delete, and declare it done.

The contract, not the gateway, decides how far back to go and what is retired. Declaring a request done is only a claim;
the verdict is drawn from the lineage of the model that it names.
"""

from collections.abc import Sequence
from itertools import product

from chaincode.erasure import lineage
from chaincode.erasure.grounds import is_retrained
from chaincode.erasure.method import Correction, Method
from chaincode.erasure.methods import FALLBACK, METHODS
from chaincode.erasure.stage import Stage, current_attempt, stage_of
from chaincode.rounds import lifecycle
from chaincode.rounds.jobs import Work
from chaincode.state import LedgerState, statement_of
from fl_core.ledger.contract_api import Call, Refused
from fl_core.messages.generated import records_pb2 as pb


def unlearn(state: LedgerState, call: Call, order: pb.Unlearn) -> None:
    """Starts an attempt at each of the requests, by the method that the gateway names."""
    head = state.head
    if order.method not in (state.federation.rules.unlearning, FALLBACK.number):
        raise Refused("the rules allow only the federation's own method of unlearning, or retraining")
    method, line = METHODS[order.method], lineage.line(state, head.model_round)
    if not method.suits(head, line):
        raise Refused("not every round behind this model is a plain mean of kept updates, so it has to be retrained")
    if not order.requests or len(set(order.requests)) < len(order.requests):
        raise Refused("name each request once")
    requests = [state.requests[which] for which in order.requests]
    for request in requests:
        # Otherwise an empty second attempt would wipe out an unwelcome finding. Since version 2 a finding outlives
        # it, so a request that was tested before its first attempt can still have its files deleted.
        owed_nothing = not lineage.debts(line, request)
        repeated = current_attempt(request).applied and (owed_nothing or method is not FALLBACK)
        if repeated or (owed_nothing and request.HasField("test") and not state.in_force.one_answer):
            raise Refused(f"request {request.id.hex()} can be unlearned again only by retraining what it is owed")
        request.attempts.add(method=order.method, started_ms=call.time_ms, from_round=head.model_round)
        if request.id not in head.unfinished:
            head.unfinished.append(request.id)
    if state.open_round:
        lifecycle.give_up(state, call, state.open_round, pb.Round.ERASURE)

    if not isinstance(method, Correction):
        _go_back(state, line, requests, method)
    elif owed := [request for request in requests if lineage.classify(line, request) == pb.TAINTED]:
        correction = lifecycle.begin(state, call, method.purpose)
        correction.status = pb.Round.SEALED
        correction.corrects.extend(
            pb.Cover(participant=who, through=r.through) for r in owed for who in lineage.pseudonyms(r)
        )
        state.rounds.put(correction, correction.number)
        for request in requests:
            current_attempt(request).to_round = correction.number
            state.requests.put(request, request.id)
    else:
        _retire(state, requests)


def _go_back(state: LedgerState, line: Sequence[pb.Round], requests: Sequence[pb.Request], method: Method) -> None:
    """Makes the newest model that owes the requests nothing the current one, to be retrained from."""
    head = state.head
    covered = {round_.number for request in requests for round_ in method.owed(line, request)}
    clean = line[: next((index for index, round_ in enumerate(line) if round_.number in covered), len(line))]
    newest = next(round_ for round_ in reversed(clean) if not lineage.retired_under(state, round_.number))
    head.retrain_to = max(head.retrain_to, head.depth)
    head.model_round, head.depth = newest.number, newest.depth
    for each in METHODS.values():
        each.went_back(state, [round_ for round_ in line if round_.number > newest.number], chosen=each is method)
    _retire(state, requests)


def finish_correction(state: LedgerState, correction: pb.Round) -> None:
    """Retires what a correction round has just replaced."""
    waiting = [state.requests[which] for which in state.head.unfinished]
    _retire(state, [r for r in waiting if current_attempt(r).to_round == correction.number])


def _retire(state: LedgerState, requests: Sequence[pb.Request]) -> None:
    """Marks for deletion the covered updates, every other model that owes them anything, and what was built on it.

    Each file is marked with the request that must delete it: the one that retired its round's model or base, unless
    that request's deletion is over. Say that A is corrected for, so its models are deleted but the others' updates stay
    on the line. If B then goes back past those rounds, their updates fall to B, since A deletes no more.
    """
    head = state.head
    erased = {round_.number: pb.Erased() for round_ in state.rounds.all()}
    for number, known in zip(erased, state.erased.many([(number,) for number in erased]), strict=True):
        erased[number].CopyFrom(known or pb.Erased())
    for request in requests:
        for number in lineage.owing_models(state, request):
            if number != head.model_round and not erased[number].model:
                erased[number].model = request.id
        for number, who in product(request.rounds, lineage.pseudonyms(request)):
            entry = erased[number]
            if not entry.all_updates and all(one.participant != who for one in entry.updates):
                entry.updates.add(participant=who, request=request.id)
        current_attempt(request).applied, current_attempt(request).to_round = True, head.model_round
        state.requests.put(request, request.id)
    # Updates on the current line stay, because a later approximate erasure will need them.
    on_line = {round_.number for round_ in lineage.line(state, head.model_round)}
    for number, entry in erased.items():
        if number not in on_line and not entry.all_updates:
            cause = entry.model or erased[state.rounds[number].base_round].model
            deletion_is_over = cause and current_attempt(state.requests[cause]).deleted_ms
            entry.all_updates = requests[0].id if deletion_is_over else cause
        if entry != (state.erased.get(number) or pb.Erased()):
            state.erased.put(entry, number)
    _rename_retired(state)
    state.save_head()


def _rename_retired(state: LedgerState) -> None:
    """Reopens each done but untested request whose judged model is now retired, so that it gets another."""
    for request in state.requests.all():
        attempt = current_attempt(request)
        untested = attempt.done_ms and request.HasField("mark") and not request.HasField("test")
        if untested and attempt.applied and not attempt.renaming and lineage.retired_under(state, attempt.model_round):
            attempt.renaming = True
            state.requests.put(request, request.id)
            if request.id not in state.head.unfinished:
                state.head.unfinished.append(request.id)


def condemned(state: LedgerState, request: pb.Request) -> tuple[list[bytes], list[bytes]]:
    """Returns the models and the updates that must be gone for a request, whichever request first marked them."""
    owing = [number for number in lineage.owing_models(state, request) if lineage.retired_under(state, number)]
    affected, covered, updates = set(owing), set(request.rounds), []
    rounds_ = state.rounds.all()
    for round_, erased in zip(rounds_, state.erased.many([(each.number,) for each in rounds_]), strict=True):
        dropped = erased is not None and erased.all_updates == request.id
        if dropped or round_.number in affected or round_.number in covered or round_.base_round in affected:
            for statement in map(statement_of, state.updates.all(round_.number)):
                if lineage.erased_under(state, pb.FileRecord(round=round_.number, participant=statement.participant)):
                    updates.append(statement.update)
    return [state.rounds[number].model for number in owing], updates


def record_deletion(state: LedgerState, call: Call, which: pb.RequestId, work: Work) -> None:
    """Records that a request's files are gone, once this endorser has seen that they are."""
    request = state.requests[which.request]
    if stage_of(request) != Stage.DELETING:
        raise Refused("no deletion is due for this request")
    models, updates = condemned(state, request)
    work.require_deleted(models + updates, state.model)
    lifecycle.end_replay(state, call)
    attempt = current_attempt(request)
    attempt.deleted_ms, attempt.deleted_models, attempt.deleted_updates = (
        call.time_ms,
        len(models),
        len(updates),
    )
    _save(state, request)


def declare_done(state: LedgerState, call: Call, which: pb.RequestId) -> None:
    """Records the gateway's claim that a request is done, and names the model to be judged."""
    request, head = state.requests[which.request], state.head
    # Otherwise the clean model that the replay began from could be judged, and the replay go on afterwards.
    if head.replay:
        raise Refused("a replay still holds stored updates; record their deletion first")
    if not request.attempts:
        request.attempts.add(started_ms=call.time_ms, from_round=head.model_round)
    attempt = current_attempt(request)
    if attempt.done_ms and not attempt.renaming:
        raise Refused("this request has been declared done")
    if attempt.renaming and state.in_force.one_answer:
        attempt.named_before.append(attempt.model_round)
    outputs = METHODS[attempt.method].outputs(state, attempt) if attempt.applied else []
    if state.in_force.one_answer:  # a correction that was made during a retraining could never be tested
        outputs = [each for each in outputs if is_retrained(state, request, each)]
    attempt.model_round = next((each for each in outputs if not lineage.retired_under(state, each)), head.model_round)
    if state.in_force.one_answer and is_retrained(state, request, attempt.model_round):
        attempt.named_retrained.append(attempt.model_round)  # whatever later erasures and rollbacks make owed
    attempt.done_ms, attempt.renaming = attempt.done_ms or call.time_ms, False
    _save(state, request)


def _save(state: LedgerState, request: pb.Request) -> None:
    if stage_of(request) in (Stage.DONE, Stage.TESTED) and request.id in state.head.unfinished:
        state.head.unfinished.remove(request.id)
        state.save_head()
    state.requests.put(request, request.id)
