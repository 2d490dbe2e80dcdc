"""Gathers what a verdict needs from the ledger: which model is judged, and what stands behind it.

A node has no copy of the ledger, so the contract hands it these grounds, and it draws the same verdict as an auditor.
"""

from chaincode.erasure.lineage import ancestry, classify, line, retired_under, same_site
from chaincode.erasure.stage import current_attempt
from chaincode.state import LedgerState
from fl_core.messages.generated import records_pb2 as pb


def grounds_of(state: LedgerState, request: pb.Request, time_ms: int) -> pb.Grounds:
    """Judges the tested model; failing that, the one that the gateway named; failing that, the current one."""
    head, attempt = state.head, current_attempt(request)
    tested = _test_counts(state, request)
    named = bool(attempt.done_ms) and is_retrained(state, request, attempt.model_round)
    judged = request.test.model_round if tested else attempt.model_round if named else head.model_round
    rounds = line(state, judged)
    return pb.Grounds(
        as_of_ms=time_ms,
        model_round=judged,
        model=rounds[-1].model,
        lineage=classify(rounds, request),
        current_tainted=classify(line(state, head.model_round), request) == pb.TAINTED,
        depth=rounds[-1].depth,
        target_depth=_target_depth(state, request, judged) if tested or named else head.retrain_to,
        nobody_left=not head.enrolled,
        named=named and not retired_under(state, attempt.model_round),
        tested=tested,
        leaver_took_part=tested and _took_part(state, request, rounds),
    )


def grounds_in_version_1(head: pb.Head, request: pb.Request, verdict: pb.Verdict) -> pb.Grounds:
    """Works the grounds out from a read under version 1, which shows only the head, the request and its verdict.

    It does not show a model's depth. So a model that was named too early is noticed only if it is the current one, or
    if no round at all was retrained.
    """
    attempt = current_attempt(request)
    is_current = verdict.model_round == head.model_round and set(head.unfinished) <= {request.id}
    retraining = head.depth < head.retrain_to
    untrained = attempt.to_round < attempt.from_round and verdict.model_round == attempt.to_round
    named = bool(attempt.done_ms) and not (retraining and is_current) and not untrained
    return pb.Grounds(
        as_of_ms=verdict.as_of_ms,
        model_round=verdict.model_round,
        model=verdict.model,
        lineage=verdict.lineage,
        current_tainted=verdict.lineage == pb.TAINTED,
        depth=0 if named else head.depth,
        target_depth=0 if named else head.retrain_to,
        nobody_left=not head.enrolled,
        named=named and verdict.testable,
        tested=request.HasField("test") and not _unlearned_since_test(request),
    )


def is_retrained(state: LedgerState, request: pb.Request, model_round: int) -> bool:
    """Tells whether a model has regained every round that an erasure had taken from its line."""
    return state.rounds[model_round].depth >= _target_depth(state, request, model_round)


def _target_depth(state: LedgerState, request: pb.Request, model_round: int) -> int:
    """Returns the depth that a model had to regain. Later erasures raise the head's figure, and are left out."""
    if any(model_round in attempt.named_retrained for attempt in request.attempts):
        return state.rounds[model_round].depth
    last = max(model_round, request.through, *(attempt.from_round for attempt in request.attempts[:1]))
    return min(state.head.retrain_to, max(round_.depth for round_ in state.rounds.all()[: last + 1]))


def _took_part(state: LedgerState, request: pb.Request, rounds: list[pb.Round]) -> bool:
    """Tells whether a line draws on an update that the site made after its request, under any pseudonym."""
    site = same_site(state, state.participants[request.participant])
    later = [number for number in sorted(ancestry(rounds)) if number > request.through]
    return any(state.updates.many([(number, each.id) for number in later for each in site]))


def _test_counts(state: LedgerState, request: pb.Request) -> bool:
    """Tells whether the test still bears on the verdict. Only unlearning a model that needed it sets the test aside."""
    if not request.HasField("test"):
        return False
    test = request.test
    if test.finding != pb.PRESENT and not is_retrained(state, request, test.model_round):
        return False  # version 1 allowed this test, but an untrained model has no mark to lose
    return not _unlearned_since_test(request) or classify(line(state, test.model_round), request) == pb.CLEAN


def _unlearned_since_test(request: pb.Request) -> bool:
    return any(attempt.method for attempt in request.attempts[request.test.attempt :])
