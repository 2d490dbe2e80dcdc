"""Reads the first release's reports, whose signed facts were sentences and whose verdicts were version 1's.

The sentences here are part of that format. They are never shown, and never change.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from chaincode.erasure.stage import current_attempt, current_test
from fedwitness.audit.checks.case import Case
from fedwitness.audit.report import schema
from fl_core.base.errors import BadInput

_TASKS = {
    "initial model": "initial",
    "training": "train",
    "retraining": "retrain",
    "training, reopened for a leaver": "reopened",
    "unlearning by scaling": "scale",
    "unlearning by subtraction": "subtract",
    "rapid retraining": "rapid_retrain",
    "FedEraser's calibration": "calibrate",
}
_EVENTS = {
    "The participant enrols.": "enrolled",
    "The participant gives notice, which reopens training for its watermark.": "notice",
    "Round {round} fixes the participant's secret test inputs.": "committed",
    "Round {round} makes the model on which it measures its watermark.": "marked",
    "{organisation} receives the request and countersigns it.": "countersigned",
    "The deadline: one calendar month after receipt.": "deadline",
    "The request is recorded on the ledger.": "request",
    "The operator starts an unlearning that concerns this request.": "unlearn",
    "A correction of the model is recorded.": "close",
    "The deletion of the retired files is recorded.": "record_deletion",
    "The operator declares the unlearning done, and the model to be judged is named.": "declare_done",
    "The leaver's test of the watermark is recorded.": "outcome",
    "An auditor records a recheck of that test.": "recheck",
}
_DOUBTS = {
    None: None,
    "the mark never took firmly enough for its absence to mean anything": "mark_never_took",
    "the marks are neither clearly there nor clearly gone": "gap_too_wide",
    "the answers are too inaccurate on plain inputs to show anything": "accuracy_fell",
    "the mark was not measured just before the unlearning, so it may have faded by itself": "mark_too_old",
    "this kind of watermark has no controls, so chance cannot be told from memory": "no_controls",
}
_EXTENTS = {
    "recomputed bit for bit": "recomputed",
    "the initial model, intact": "initial",
    "abandoned as the rules allow": "abandoned",
    "attested, erased": "erased",
    "endorsed but not recomputed": "endorsed",
}

Json = dict[str, Any]


def with_codes(report: Json) -> Json:
    """Returns a report with a code for each sentence, and null for what format 1 lacks. Raises if it is not one."""
    facts, checks = report["facts"], report["checks"]
    return report | {
        "facts": facts
        | {
            "ledger": _adding(facts["ledger"], versions=None),
            "rounds": [each | {"task": _TASKS[each["task"]]} for each in facts["rounds"]],
            "requests": [_request(each) for each in facts["requests"]],
        },
        "checks": checks
        | {
            "findings": [_adding(each, id=None) for each in checks["findings"]],
            "rounds": {key: _EXTENTS[how.partition(" under request")[0]] for key, how in checks["rounds"].items()},
            "deletions": {key: _adding(each, id=None) for key, each in checks["deletions"].items()},
        },
    }


def _adding(part: Json, **fields: object) -> Json:
    if not fields.keys().isdisjoint(part):
        raise ValueError("format 1 has no such field")
    return part | fields


def _request(request: Json) -> Json:
    test, deletion = request["test"], request["deletion"]
    return _adding(request, answer=None, also_covers=[], filed_by=[]) | {
        "test": test and _adding(test, power=None, coins=None) | {"doubt": _DOUBTS[test["doubt"]]},
        "deletion": deletion and _adding(deletion, under_other_requests=None),
        "timeline": [_event(each, request["countersigned_by"]) for each in request["timeline"]],
    }


def _event(event: Json, organisation: str | None) -> Json:
    named = re.match(r"Round (\d+) ", event["what"])
    number = int(named[1]) if named else None
    codes = {sentence.format(round=number, organisation=organisation): code for sentence, code in _EVENTS.items()}
    return _adding(event, round=number) | {"what": codes[event["what"]]}


def by_version_1(case: Case) -> Case:
    """Returns a request as version 1 alone judges it."""
    return replace(case, answer=replace(case.answer, judged=case.answer.by_version[1]))


def require_version_1(number: int) -> None:
    if number != 1:
        raise BadInput(f"it has format 1, which knows nothing of version {number} of the rules")


def as_stated(facts: schema.Facts, cases: Sequence[Case]) -> schema.Facts:
    """Returns today's facts about those cases, as format 1 would have stated them."""
    requests = [_as_stated(each, case) for each, case in zip(facts.requests, cases, strict=True)]
    return facts.model_copy(update={"ledger": facts.ledger.model_copy(update={"versions": None}), "requests": requests})


def _as_stated(facts: schema.Request, case: Case) -> schema.Request:
    request, verdict, attempt = case.request, case.answer.judged, current_attempt(case.request)
    undeleted = bool(request.rounds) and not attempt.deleted_ms
    counts = {"models": attempt.deleted_models, "updates": attempt.deleted_updates, "under_other_requests": None}
    test = {"counts_for_verdict": current_test(request) is not None, "power": None, "coins": None}
    return facts.model_copy(
        update={
            "answer": None,
            "overdue": verdict.overdue or (undeleted and verdict.as_of_ms > request.deadline_ms),
            "deletion": facts.deletion and facts.deletion.model_copy(update=counts),
            "test": facts.test and facts.test.model_copy(update=test),
        }
    )
