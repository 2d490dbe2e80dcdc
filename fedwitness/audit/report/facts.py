"""Draws a report's facts from a ledger that has passed its checks."""

from collections import defaultdict
from collections.abc import Sequence

from chaincode.erasure import lineage
from chaincode.erasure.answer import Answer, name_of
from chaincode.erasure.methods import METHODS
from chaincode.erasure.stage import current_attempt
from chaincode.rounds.expiry import is_expired_update
from chaincode.state import LedgerState, statement_of
from chaincode.verdict_text import figures_of
from fedwitness.audit.checks.case import Case
from fedwitness.audit.checks.examination import Examination
from fedwitness.audit.checks.rounds import TASK_CODES
from fedwitness.audit.evidence import request_history
from fedwitness.audit.report import schema
from fedwitness.audit.report.subject import Subject
from fl_core.base.clock import moment
from fl_core.messages.generated import records_pb2 as pb
from fl_core.tensors.definition import read_definition


def facts_of(examination: Examination, subject: Subject) -> schema.Facts:
    evidence, state = examination.evidence, examination.state
    federation, definition = state.federation, state.federation.charter.definition
    with evidence.files([definition]) as store:
        name = read_definition(store, definition).name if store.has(definition) else None
    return schema.Facts(
        scope=subject.scope,
        ledger=schema.Ledger(
            genesis=evidence.world_state.genesis_hash.hex(),
            blocks=evidence.world_state.height,
            head=evidence.world_state.head_hash.hex(),
            as_of=moment(evidence.as_of_ms),
            unrecorded=[filing.hex() for filing in examination.unrecorded.filings],
            versions=list(examination.versions()),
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
        requests=[_request(examination, case) for case in subject.cases],
        rounds=[_round(examination, round_) for round_ in subject.rounds],
    )


def _round(examination: Examination, round_: pb.Round) -> schema.Round:
    state = examination.evidence.state()
    updates = state.updates.all(round_.number)
    scored = [update for update in updates if not statement_of(update).no_accuracy]
    weight = sum(update.weight for update in scored)
    right = sum(update.weight * statement_of(update).accuracy_ppm for update in scored)
    block, transaction = examination.evidence.world_state.origin(state.rounds.key(round_.number)) or (0, "")
    return schema.Round(
        round=round_.number,
        task=TASK_CODES[round_.purpose],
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
    state, request, verdict = examination.evidence.state(), case.request, case.answer.judged
    attempt = current_attempt(request)
    owing = lineage.owing_models(state, request)
    retired = [number for number in owing if lineage.retired_under(state, number)]
    owed = set(owing)
    affected = [round_ for round_ in state.rounds.all() if round_.number and round_.base_round in owed]
    kept = _kept_updates(state, request, affected)
    return schema.Request.model_validate(
        {
            "id": request.id.hex(),
            "participant": request.participant.hex(),
            "also_covers": [who.hex() for who in request.also_covers],
            "filed_by": list(request.filed_by),
            "partial": request.partial,
            "on_ledger": case.recorded,
            "received": moment(request.received_ms),
            "countersigned_by": request.countersigned_by or None,
            "deadline": moment(request.deadline_ms),
            "done": moment(attempt.done_ms) if attempt.done_ms else None,
            "overdue": case.answer.overdue,
            "operator_knew_of_marking": bool(request.noticed_ms),
            "covered_rounds": list(request.rounds),
            "method": METHODS[attempt.method].name if attempt.method else None,
            "verdict": case.answer.verdict,
            "answer": _answer(case.answer),
            "model_round": verdict.model_round,
            "model": verdict.model.hex(),
            "lineage": pb.Lineage.Name(verdict.lineage).lower(),
            "watermarked": request.HasField("mark"),
            "test": _test(case.answer) if request.HasField("test") else None,
            "rechecks": [{"organisation": r.organisation, "false_answers": r.false_answers} for r in request.rechecks],
            "false_answers": verdict.false_answers,
            "deletion": _deletion(examination, request) if attempt.deleted_ms else None,
            "retired_models": retired,
            "unretired_models": sorted(owed.difference(retired)),
            "kept_updates": len(kept),
            "kept_rounds": sorted(set(kept)),
            "recipients": _recipients(state, request, affected),
            "timeline": _timeline(examination, request),
        }
    )


def _answer(answer: Answer) -> schema.Answer:
    return schema.Answer.model_validate(
        {
            "stage": answer.stage,
            "by_version": {number: name_of(each.kind) for number, each in answer.by_version.items()},
            "exit_status": answer.exit_status,
            "met": moment(answer.met_ms) if answer.met_ms else None,
            "late": answer.late,
            "retraining": answer.retraining and answer.retraining._asdict(),
            "watermark": pb.Finding.Name(answer.judged.finding).lower(),
            "adverse": answer.adverse,
            "own": {name: getattr(answer.own, name) for name in schema.Own.model_fields},
        }
    )


def _deletion(examination: Examination, request: pb.Request) -> schema.Deletion:
    """Counts the files that fell to this request. Version 1's own record counts other requests' too."""
    state = examination.evidence.state()
    covered = request_history.deleted_for(examination.evidence.world_state, request.id)
    files = filter(None, state.files.many([(digest,) for digest in covered]))
    own = [file for file in files if lineage.erased_under(state, file) == request.id]
    return schema.Deletion(
        time=moment(current_attempt(request).deleted_ms),
        models=sum(not file.participant for file in own),
        updates=sum(bool(file.participant) for file in own),
        under_other_requests=len(covered) - len(own),
    )


def _kept_updates(state: LedgerState, request: pb.Request, affected: Sequence[pb.Round]) -> list[int]:
    """Returns the round of each update of others that was made on an affected model and is still stored."""
    senders = ((r.number, statement_of(update).participant) for r in affected for update in state.updates.all(r.number))
    return [
        number
        for number, who in senders
        if who not in lineage.pseudonyms(request)
        and not lineage.erased_under(state, pb.FileRecord(round=number, participant=who))
        and not is_expired_update(state, pb.FileRecord(round=number, participant=who))
    ]


def _recipients(state: LedgerState, request: pb.Request, affected: Sequence[pb.Round]) -> list[schema.Recipient]:
    selected = defaultdict(list)
    for round_ in affected:
        for who in round_.selected:
            selected[who].append(round_.number)
    return [
        schema.Recipient(participant=who.hex(), selected=turns, trained=[n for n in turns if state.updates.get(n, who)])
        for who, turns in sorted(selected.items())
        if who not in lineage.pseudonyms(request)
    ]


def _test(answer: Answer) -> schema.Test:
    test = answer.request.test
    return schema.Test.model_validate(
        {
            "finding": pb.Finding.Name(test.finding).lower(),
            "doubt": pb.Test.Doubt.Name(test.doubt).lower() if test.doubt else None,
            "counts_for_verdict": answer.judged.finding != pb.NO_WATERMARK,
            **figures_of(answer.request),
        }
    )


def _timeline(examination: Examination, request: pb.Request) -> list[schema.Event]:
    state, mark = examination.state, request.mark
    known: list[tuple[str, int, int | None]] = [
        ("enrolled", state.participants[request.participant].enrolled_ms, None),
        ("notice", request.noticed_ms, None),
    ]
    if request.HasField("mark"):
        known.append(("committed", state.rounds[mark.commitment_round].ended_ms, mark.commitment_round))
        known.append(("marked", state.rounds[mark.marked_round].ended_ms, mark.marked_round))
    if request.countersigned_by:
        known.append(("countersigned", request.received_ms, None))
    known.append(("deadline", request.deadline_ms, None))
    events = [schema.Event(time=moment(time_ms), what=what, round=number) for what, time_ms, number in known if time_ms]
    events += [
        schema.Event(time=moment(each.time_ms), what=each.act, block=each.block, transaction=each.transaction)
        for each in request_history.entries(examination.evidence.world_state, request.id)
    ]
    return sorted(events, key=lambda event: event.time)
