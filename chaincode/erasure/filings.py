"""What a leaver files: a notice that reopens training, an erasure request, and the outcome of its test.

Each is checked by the leaver's own signature, so any organisation may carry it to the ledger. Filing the same
thing twice changes nothing.
"""

from itertools import dropwhile, product

from chaincode.charters import charters_since
from chaincode.erasure.grounds import is_retrained
from chaincode.erasure.lineage import retired_under, same_site
from chaincode.erasure.stage import current_attempt
from chaincode.erasure.verdict import verdict_on
from chaincode.rounds import lifecycle
from chaincode.state import LedgerState, keys_of
from chaincode.watermark.hypothesis_test import check_mark, judge_outcome
from fl_core.base.clock import one_month_after
from fl_core.ledger.contract_api import Call, Caller, Refused
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import decode, encode, request_id, verify, verify_by_any

MAX_RECHECKS = 100


def file(state: LedgerState, call: Call, filing: pb.Filing) -> None:
    match [field.name for field, _ in filing.ListFields()]:
        case ["notice"]:
            _notice(state, call, filing.notice)
        case ["request"]:
            _request(state, call, filing.request)
        case ["request", "countersignature"]:
            request = _request(state, call, filing.request)
            countersign(state, request, filing.countersignature)
            state.requests.put(request, request.id)
        case ["outcome"]:
            _outcome(state, call, filing.outcome)
        case _:
            raise Refused("a filing holds one notice, request or outcome")


def rehearse(state: LedgerState, filing: pb.Filing, time_ms: int) -> None:
    """Runs a filing off the ledger, to see what it would do. Who carries a filing plays no part in it."""
    file(state, Call("file", b"", Caller("", frozenset(), b""), "", time_ms), decode(pb.Filing, encode(filing)))


def _notice(state: LedgerState, call: Call, signed: pb.Signed) -> None:
    participant = state.participants[decode(pb.Notice, signed.body).participant]
    notice = verify(pb.Notice, signed, participant.key)
    state.require_ours(notice.federation)
    if participant.departed or notice.earlier_requests != len(participant.requests):
        raise Refused("this notice belongs to a request that has been filed")
    if participant.revoked_ms:
        raise Refused("a revoked participant cannot reopen training; `fl-node leave --now` asks for erasure")
    if participant.noticed_ms:
        return
    participant.noticed_ms = call.time_ms
    state.participants.put(participant, participant.id)
    rules, head = state.federation.rules, state.head
    rounds_between_turns = -(-head.enrolled // (rules.participants_per_round or head.enrolled))
    if rules.marking_rounds:
        head.reopenings.add(participant=participant.id, rounds_left=rules.marking_rounds * rounds_between_turns)
    state.save_head()


def draft_request(state: LedgerState, signed: pb.Signed, time_ms: int) -> pb.Request:
    """Verifies a signed request and returns the record that filing it now would make."""
    participant = state.participants[decode(pb.ErasureRequest, signed.body).participant]
    asked = verify(pb.ErasureRequest, signed, participant.key)
    state.require_ours(asked.federation)
    if asked.records and not (asked.partial and len(asked.records) == 32):
        raise Refused("only a partial request commits to records, and by 32 bytes")
    if asked.HasField("mark"):
        check_mark(state, participant.id, asked.mark)
    return draft_unverified(state, signed, time_ms)


def draft_unverified(state: LedgerState, signed: pb.Signed, time_ms: int) -> pb.Request:
    """Returns the record of a request, which covers every update so far by any pseudonym of its site."""
    asked = decode(pb.ErasureRequest, signed.body)
    participant = state.participants[asked.participant]
    site = [each.id for each in same_site(state, participant)]
    keys = list(product(range(1, state.head.last_round + 1), site))
    covered = {number for (number, _), update in zip(keys, state.updates.many(keys), strict=True) if update}
    return pb.Request(
        id=request_id(signed),
        statement=signed,
        participant=participant.id,
        also_covers=[who for who in site if who != participant.id],
        partial=asked.partial,
        mark=asked.mark if asked.HasField("mark") else None,
        through=state.head.last_round,
        rounds=sorted(covered),
        recorded_ms=time_ms,
        received_ms=time_ms,
        deadline_ms=one_month_after(time_ms),
        noticed_ms=participant.noticed_ms,
        alpha_ppm=state.federation.rules.alpha_ppm,
    )


def _request(state: LedgerState, call: Call, signed: pb.Signed) -> pb.Request:
    known = state.requests.get(request_id(signed))
    if known and known.statement == signed:
        return known
    request = draft_request(state, signed, call.time_ms)
    participant = state.participants[request.participant]
    earlier = [state.requests[which] for which in participant.requests]
    own = [each for each in earlier if each.participant == participant.id and not each.filed_by]
    if known or participant.asked_last or not all(each.partial for each in own):
        raise Refused("this participant's request is already on the ledger")
    if request.HasField("mark") and request.mark.commitment_round in [each.mark.commitment_round for each in own]:
        raise Refused("this watermark's coin was spent on an earlier request")
    # Others cannot take away a request that it has signed, but a retired key may be a stolen one.
    participant.asked_last = participant.departed or bool(participant.successor)
    admit(state, call, request)
    return request


def admit(state: LedgerState, call: Call, request: pb.Request) -> None:
    """Records a request in the name of its pseudonym and any later one. A full request also bars them."""
    site = same_site(state, state.participants[request.participant])
    lifecycle.withdraw(state, call, site[-1].id, pb.Round.ERASURE)
    for participant in dropwhile(lambda each: each.id != request.participant, site):
        participant.requests.append(request.id)
        participant.noticed_ms = 0
        if not request.partial:
            if lifecycle.may_be_selected(participant):  # or it is off the count already
                state.head.enrolled -= 1
            participant.departed = True
        state.participants.put(participant, participant.id)
    if state.in_force.erases_whole_sites and not request.partial and state.erasure_motions.get(site[0].id):
        state.erasure_motions.delete(site[0].id)
    state.head.unfinished.append(request.id)
    state.requests.put(request, request.id)
    state.save_head()


def countersign(state: LedgerState, request: pb.Request, signed: pb.Signed) -> None:
    """Starts the deadline when an organisation says that it received the request, if that was earlier."""
    claimed = decode(pb.Countersignature, signed.body)
    organisation, charters = claimed.organisation, charters_since(state.federation, claimed.received_ms)
    receipt = verify_by_any(pb.Countersignature, signed, keys_of(organisation, charters))
    if receipt.request != request.id:
        raise Refused("the countersignature is for another request")
    if receipt.received_ms < state.participants[request.participant].enrolled_ms:
        raise Refused("the countersignature is dated before the participant enrolled")
    # Or one organisation could make any request overdue. The leaver's clock may be a little ahead, so it is no refusal.
    received_ms = max(receipt.received_ms, decode(pb.ErasureRequest, request.statement.body).signed_ms)
    if state.in_force.keeps_receipts and received_ms < request.recorded_ms:
        _keep_receipt(request, organisation, received_ms)
    if received_ms < request.received_ms:
        request.received_ms, request.countersigned_by = received_ms, organisation
        request.deadline_ms = one_month_after(received_ms)


def _keep_receipt(request: pb.Request, organisation: str, received_ms: int) -> None:
    """Keeps each organisation's earliest receipt, since it takes two, or the operator's, to prove a date."""
    if request.countersigned_by and not request.receipts:  # countersigned under version 1
        request.receipts.add(organisation=request.countersigned_by, received_ms=request.received_ms)
    if kept := next((each for each in request.receipts if each.organisation == organisation), None):
        kept.received_ms = min(kept.received_ms, received_ms)
    else:
        request.receipts.add(organisation=organisation, received_ms=received_ms)


def _outcome(state: LedgerState, call: Call, signed: pb.Signed) -> None:
    request = state.requests[decode(pb.Outcome, signed.body).request]
    outcome = verify(pb.Outcome, signed, state.participants[request.participant].key)
    state.require_ours(outcome.federation)
    if state.outcomes.get(request.id) == signed:
        return
    verdict = verdict_on(state, request, call.time_ms)
    if request.HasField("test"):
        raise Refused("this request has had its one test")
    if named := _once_named(state, request, outcome):
        attempt, verdict.model_round = named
        verdict.model = state.rounds[verdict.model_round].model
        request.test.CopyFrom(judge_outcome(state, request, outcome, verdict))
        request.test.attempt = attempt
    elif verdict.testable:
        request.test.CopyFrom(judge_outcome(state, request, outcome, verdict))
        if not current_attempt(request).done_ms:
            # The test fixes the judged model. If that is clean, no later one may draw on what the request covers.
            lifecycle.end_replay(state, call)
    else:
        raise Refused("this request has no watermark, or the ledger names no model to test yet")
    if request.mark.probes and not state.files.get(request.mark.probes):  # so that auditors may fetch it, for good
        state.files.put(pb.FileRecord(), request.mark.probes)
    state.outcomes.put(signed, request.id)
    state.requests.put(request, request.id)


def _once_named(state: LedgerState, request: pb.Request, outcome: pb.Outcome) -> tuple[int, int] | None:
    """Returns the attempt that named the tested model, and its round, even if the model has been retired since.

    Otherwise an operator could hold up an adverse test until the next erasure, and be rid of it.
    """
    if not (state.in_force.one_answer and request.HasField("mark") and outcome.answers):
        return None
    tested = decode(pb.Answers, outcome.answers[0].body).model
    for count, attempt in reversed(list(enumerate(request.attempts, 1))):
        for number in (attempt.model_round, *attempt.named_before):
            if attempt.done_ms and state.rounds[number].model == tested and is_retrained(state, request, number):
                return count, number
    return None


def recheck(state: LedgerState, call: Call, found: pb.Recheck) -> None:
    request = state.requests[found.request]
    if not request.HasField("test"):
        raise Refused("this request has no test to recheck")
    if found.organisation or found.auditor or found.recorded_ms:
        raise Refused("a recheck's author and time are the contract's to fill in")
    found.organisation, found.auditor = call.caller.organisation, call.caller.certificate_digest
    found.recorded_ms = call.time_ms
    earlier = [each for each in request.rechecks if each.organisation == found.organisation]
    if state.in_force.checks_rechecks:
        _check_recheck(state, request, found)
        # Or one auditor could use up its organisation's rechecks, to silence a colleague.
        earlier = [each for each in earlier if bool(each.false_answers) == bool(found.false_answers)]
    if len(earlier) >= MAX_RECHECKS:
        raise Refused(f"this organisation has recorded {MAX_RECHECKS} rechecks of this request")
    request.rechecks.append(found)
    state.requests.put(request, request.id)


def _check_recheck(state: LedgerState, request: pb.Request, found: pb.Recheck) -> None:
    if retired_under(state, request.test.model_round):
        raise Refused("the tested model has since been retired by an erasure, so nobody can repeat the test")
    mark, counts = request.mark, found.counts
    probes = mark.pairs if mark.uncontrolled else 2 * mark.pairs + mark.references
    too_many = max(counts.marks_right, counts.controls_right) > mark.pairs or counts.references_right > mark.references
    if too_many or found.false_answers > probes:
        raise Refused(f"the recheck's counts exceed the test's {probes} probes")
