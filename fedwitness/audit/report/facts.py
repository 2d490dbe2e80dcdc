"""Drawing a report's facts from a ledger that has passed its checks."""

from collections import defaultdict
from collections.abc import Sequence

from chaincode.erasure import lineage
from chaincode.erasure.methods import METHODS
from chaincode.state import LedgerState, statement_of
from chaincode.verdict_text import DOUBTS, figures_of, verdict_name
from fedwitness.audit.checks.examination import Case, Examination
from fedwitness.audit.checks.rounds import TASKS
from fedwitness.audit.checks.run import is_overdue
from fedwitness.audit.evidence import request_history
from fedwitness.audit.report import schema
from fl_core.base.clock import moment
from fl_core.base.errors import BadInput
from fl_core.messages.generated import records_pb2 as pb
from fl_core.tensors.definition import read_definition

_ACTS = {
    "request": "The request is recorded on the ledger.",
    "unlearn": "The operator starts an unlearning that concerns this request.",
    "close": "A correction of the model is recorded.",
    "record_deletion": "The deletion of the retired files is recorded.",
    "declare_done": "The operator declares the unlearning done, and the model to be judged is named.",
    "outcome": "The leaver's test of the watermark is recorded.",
    "recheck": "An auditor records a recheck of that test.",
}


def cases_in(examination: Examination, scope: schema.Scope) -> list[Case]:
    if scope.request:
        return [examination.case(scope.request)]
    if not scope.rounds:
        return examination.cases()
    numbers = {round_.number for round_ in rounds_in(examination, scope)}
    return [
        case
        for case in examination.cases()
        if not numbers.isdisjoint([*case.request.rounds, *lineage.owing_models(examination.state, case.request)])
    ]


def rounds_in(examination: Examination, scope: schema.Scope) -> list[pb.Round]:
    ended = examination.ended_rounds()
    if scope.rounds:
        first, last = scope.rounds
        if not first <= last <= ended[-1].number:
            raise BadInput(f"give a range of rounds within 0-{ended[-1].number}, which are those that have ended")
        return [round_ for round_ in ended if first <= round_.number <= last]
    if scope.request:
        case = examination.case(scope.request)
        owing = lineage.owing_models(examination.state, case.request)
        last = max([case.verdict.model_round, *owing, *case.request.rounds])
        return [round_ for round_ in ended if round_.number <= last]
    return ended


def facts_of(examination: Examination, scope: schema.Scope) -> schema.Facts:
    evidence, state = examination.evidence, examination.state
    federation, cases = state.federation, cases_in(examination, scope)
    with evidence.files([federation.charter.definition]) as store:
        name = read_definition(store, federation.charter.definition).name
    return schema.Facts(
        scope=scope,
        ledger=schema.Ledger(
            genesis=evidence.world_state.genesis_hash.hex(),
            blocks=evidence.world_state.height,
            head=evidence.world_state.head_hash.hex(),
            as_of=moment(evidence.as_of_ms),
            unrecorded=[filing.hex() for filing in examination.filings],
        ),
        federation=schema.Federation(
            id=federation.id.hex(),
            name=name,
            organisations=[organisation.name for organisation in federation.charter.organisations],
            single_party=federation.charter.single_party,
            founded=moment(federation.founded_ms),
            participants=len(state.participants.all()),
            model_round=state.head.model_round,
        ),
        requests=[_request(examination, case) for case in cases],
        rounds=[_round(examination, round_) for round_ in rounds_in(examination, scope)],
    )


def _round(examination: Examination, round_: pb.Round) -> schema.Round:
    state = examination.evidence.state()
    updates = state.updates.all(round_.number)
    weight = sum(update.weight for update in updates)
    right = sum(update.weight * statement_of(update).accuracy_ppm for update in updates)
    block, transaction = examination.evidence.world_state.origin(state.rounds.key(round_.number)) or (0, "")
    return schema.Round(
        round=round_.number,
        task=TASKS[round_.purpose],
        base_round=round_.base_round,
        ended=moment(round_.ended_ms),
        model=round_.model.hex() or None,
        retired_under=lineage.retired_under(state, round_.number).hex() or None,
        updates=len(updates),
        used=round_.used,
        accuracy=right // weight / 1e6 if weight and round_.model else None,
        block=block,
        transaction=transaction,
    )


def _request(examination: Examination, case: Case) -> schema.Request:
    state, request, verdict = examination.evidence.state(), case.request, case.verdict
    attempt = request.attempts[-1] if request.attempts else pb.Attempt()
    owing = lineage.owing_models(state, request)
    retired = [number for number in owing if lineage.retired_under(state, number)]
    owed = set(owing)
    affected = [round_ for round_ in state.rounds.all() if round_.number and round_.base_round in owed]
    kept = _kept_updates(state, request, affected)
    deletion = schema.Deletion(
        time=moment(attempt.deleted_ms), models=attempt.deleted_models, updates=attempt.deleted_updates
    )
    return schema.Request.model_validate(
        {
            "id": request.id.hex(),
            "participant": request.participant.hex(),
            "partial": request.partial,
            "on_ledger": case.recorded,
            "received": moment(request.received_ms),
            "countersigned_by": request.countersigned_by or None,
            "deadline": moment(request.deadline_ms),
            "done": moment(attempt.done_ms) if attempt.done_ms else None,
            "overdue": is_overdue(case),
            "operator_knew_of_marking": bool(request.noticed_ms),
            "covered_rounds": list(request.rounds),
            "method": METHODS[attempt.method].name if attempt.method else None,
            "verdict": verdict_name(verdict),
            "model_round": verdict.model_round,
            "model": verdict.model.hex(),
            "lineage": pb.Lineage.Name(verdict.lineage).lower(),
            "watermarked": request.HasField("mark"),
            "test": _test(request) if request.HasField("test") else None,
            "rechecks": [{"organisation": r.organisation, "false_answers": r.false_answers} for r in request.rechecks],
            "false_answers": verdict.false_answers,
            "deletion": deletion if attempt.deleted_ms else None,
            "retired_models": retired,
            "unretired_models": sorted(owed.difference(retired)),
            "kept_updates": len(kept),
            "kept_rounds": sorted(set(kept)),
            "recipients": _recipients(state, request, affected),
            "timeline": _timeline(examination, request),
        }
    )


def _kept_updates(state: LedgerState, request: pb.Request, affected: Sequence[pb.Round]) -> list[int]:
    """The round of each."""
    senders = ((r.number, statement_of(update).participant) for r in affected for update in state.updates.all(r.number))
    return [
        number
        for number, who in senders
        if who != request.participant and not lineage.erased_under(state, pb.FileRecord(round=number, participant=who))
    ]


def _recipients(state: LedgerState, request: pb.Request, affected: Sequence[pb.Round]) -> list[schema.Recipient]:
    selected = defaultdict(list)
    for round_ in affected:
        for who in round_.selected:
            selected[who].append(round_.number)
    return [
        schema.Recipient(participant=who.hex(), selected=turns, trained=[n for n in turns if state.updates.get(n, who)])
        for who, turns in sorted(selected.items())
        if who != request.participant
    ]


def _test(request: pb.Request) -> schema.Test:
    return schema.Test.model_validate(
        {
            "finding": pb.Finding.Name(request.test.finding).lower(),
            "doubt": DOUBTS.get(request.test.doubt),
            "counts_for_verdict": request.test.attempt == len(request.attempts),
            **figures_of(request),
        }
    )


def _timeline(examination: Examination, request: pb.Request) -> list[schema.Event]:
    state, mark = examination.state, request.mark
    known = {"The participant enrols.": state.participants[request.participant].enrolled_ms}
    known["The participant gives notice, which reopens training for its watermark."] = request.noticed_ms
    if request.HasField("mark"):
        committed, marked = state.rounds[mark.commitment_round], state.rounds[mark.marked_round]
        known[f"Round {committed.number} fixes the participant's secret test inputs."] = committed.ended_ms
        known[f"Round {marked.number} makes the model on which it measures its watermark."] = marked.ended_ms
    if request.countersigned_by:
        known[f"{request.countersigned_by} receives the request and countersigns it."] = request.received_ms
    known["The deadline: one calendar month after receipt."] = request.deadline_ms
    events = [schema.Event(time=moment(time_ms), what=what) for what, time_ms in known.items() if time_ms]
    events += [
        schema.Event(time=moment(each.time_ms), what=_ACTS[each.act], block=each.block, transaction=each.transaction)
        for each in request_history.entries(examination.evidence.world_state, request.id)
    ]
    return sorted(events, key=lambda event: event.time)
