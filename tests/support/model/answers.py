"""Asks each party about the requests, through the code behind its own command."""

from contextlib import nullcontext
from types import SimpleNamespace

from support.model.ledger import ORGANISATIONS

from chaincode import verdict_text
from chaincode.erasure.answer import answer_in
from fedwitness.audit.checks.examination import Examination
from fedwitness.audit.evidence import request_history, search
from fedwitness.audit.report import answer_words, facts, schema, summary
from fedwitness.audit.report.subject import Subject
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import encode
from gateway.observe.snapshot import Summary

# What a report must say as the others do, by its names in their JSON.
IN_REPORTS = ("verdict", "overdue", "model", "lineage", "exit_status", "late", "retraining", "watermark", "adverse")


class Status:
    """`fl-gateway status` of one running gateway, which keeps answers until it sees a reason not to."""

    def __init__(self, ledger):
        self._ledger, self._summary = ledger, Summary(consortium=None, mirror=None, clock=lambda: ledger.now_ms)

    def requests(self):
        return self._summary._about_requests(self._ledger.state)["requests"]


def of_node(ledger, participant, which):
    """Returns the `Answer` that a node draws from an endorsed read."""
    ask = pb.Ask(nonce=bytes(16), participant=participant, request=which)
    view = pb.View.FromString(ledger.call("view", pb.Asks(asks=[ask])))
    return answer_in(view.federation, view.head, view.replies[0])


def node_json(ledger, request):
    return verdict_text.facts(of_node(ledger, request.participant, request.id))


class Audit:
    """An audit by an organisation that can see the store, and holds these filings."""

    def __init__(self, ledger, filings):
        store = SimpleNamespace(digests=lambda: ledger.store.held, has=lambda digest: False)
        definition = ledger.state.federation.charter.definition
        found = search.in_store(store, definition, request_history.deleted(ledger.journal))
        evidence = SimpleNamespace(
            state=ledger.fresh_state,
            world_state=ledger.journal,
            files=lambda digests: nullcontext(store),
            search=lambda: found,
            filings=[encode(each) for each in filings],
            as_of_ms=ledger.now_ms,
            is_live=True,
        )
        self._examination = Examination(evidence)
        self._cases = self._examination.cases()
        self.requests = {case.request.id.hex(): case.facts() for case in self._cases}
        self.refusals = " ".join(each.detail for each in self._examination.unrecorded.refusals())

    def report(self):
        """Returns the tone of the report's headline, and what it says of each request with the tone of that."""
        report = schema.Report(
            auditor=schema.Auditor(organisation=ORGANISATIONS[1], certificate="00"),
            facts=facts.facts_of(self._examination, Subject(schema.Scope(), self._cases, [])),
            checks=schema.Checks(findings=[], rounds={}, deletions={}),
        )
        requests = {}
        for each in report.facts.requests:
            said = vars(each) | each.answer.model_dump(mode="json")
            tone = answer_words.headline(each, each.answer, fully_checked=True)[2]
            requests[each.id] = {key: said[key] for key in IN_REPORTS}, tone
        return summary.overall(report).tone, requests
