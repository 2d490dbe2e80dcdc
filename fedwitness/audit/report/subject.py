"""Chooses the requests and rounds that a report's scope takes in, and checks them."""

from collections.abc import Callable
from dataclasses import dataclass

from chaincode.erasure import lineage
from fedwitness.audit.check_result import CheckResult
from fedwitness.audit.checks import run
from fedwitness.audit.checks.case import Case
from fedwitness.audit.checks.examination import Examination
from fedwitness.audit.report import schema
from fl_core.base.errors import BadInput
from fl_core.messages.generated import records_pb2 as pb


@dataclass(frozen=True)
class Subject:
    """What a report is about."""

    scope: schema.Scope
    cases: list[Case]
    rounds: list[pb.Round]


def subject_of(examination: Examination, scope: schema.Scope, judge: Callable[[pb.Request], Case]) -> Subject:
    state, ended = examination.state, examination.ended_rounds()

    def touched(request: pb.Request) -> list[int]:
        return [*request.rounds, *lineage.owing_models(state, request)]

    if scope.request:
        case = judge(examination.request(scope.request))
        last = max([case.answer.judged.model_round, *touched(case.request)])
        return Subject(scope, [case], [round_ for round_ in ended if round_.number <= last])
    if scope.rounds:
        first, last = scope.rounds
        if not first <= last <= ended[-1].number:
            raise BadInput(f"give a range of rounds within 0-{ended[-1].number}, which are those that have ended")
        requests = [each for each in examination.requests() if any(first <= number <= last for number in touched(each))]
        return Subject(scope, [*map(judge, requests)], [round_ for round_ in ended if first <= round_.number <= last])
    return Subject(scope, [*map(judge, examination.requests())], ended)


def check(examination: Examination, subject: Subject) -> list[CheckResult]:
    """Checks the subject's rounds, those behind its judged models, its requests, and what could not be recorded."""
    lines = (round_ for case in subject.cases for round_ in examination.line_of(case))
    rounds = {round_.number: round_ for round_ in (*subject.rounds, *lines)}
    about = subject.cases[0].request if subject.scope.request else None
    return [
        *examination.of_rounds(list(rounds.values())),
        *run.of_requests(examination, subject.cases),
        *examination.unrecorded.refusals(about),
    ]
