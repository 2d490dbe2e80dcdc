"""A leaver's check that it was forgotten: ask the prediction service once, record it, and read the verdict."""

from dataclasses import dataclass
from pathlib import Path

from chaincode import versions
from chaincode.crypto.accumulator import accumulate
from chaincode.erasure.answer import Answer, OwnChecks, answer_in
from chaincode.verdict_text import LIMITS, SINGLE_PARTY, explain
from chaincode.watermark import hypothesis_test
from fl_core.base.errors import BadInput, Failed, Problem, Unavailable
from fl_core.messages import armour
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import decode, request_id, sign, verify
from fl_core.store.api import DIGEST_SIZE
from fl_nodes.client.session import LedgerView, Membership
from fl_nodes.erasure import refiling
from fl_nodes.journal import Erasure, NodeFolder
from fl_nodes.watermark import messages

_OTHER_ANSWERS = "the prediction service signed answers for other probes or another model; tell the auditor"


@dataclass(frozen=True)
class Checked:
    """The ledger's word on a request, and what the node verified for itself."""

    view: LedgerView
    answer: Answer
    absent_from: int  # how many rounds of the judged model's line were shown to hold none of our updates
    saved_to: Path | None  # where the test went, if not to the ledger

    @property
    def exit_status(self) -> int:
        """Returns the answer's, unless a favourable one may yet be changed by the test that was saved."""
        return self.answer.exit_status or (3 if self.saved_to else 0)


def signed_erasure(folder: NodeFolder, prefix: str = "") -> Erasure:
    """Returns the latest signed request, or the one whose id starts with `prefix`."""
    folder.require(api.Invite)
    for erasure in reversed(folder.erasures()):
        progress = erasure.progress
        if progress.HasField("request") and request_id(progress.request).hex().startswith(prefix.lower()):
            return erasure
    raise BadInput(f"this node has made no {'such ' if prefix else ''}erasure request; `fl-node leave` makes one")


def check(member: Membership, erasure: Erasure, output: Path | None = None) -> Checked:
    """Runs the watermark test if it is due, and reads the verdict. No probe is sent until the model is named."""
    progress = erasure.progress
    which = request_id(progress.request)
    view = member.read(request=which)
    if not view.reply.HasField("request"):
        said: list[str] = []
        if refiling.make_good(member, view, said.append):
            raise Unavailable(f"PENDING: {'; '.join(said)}")
        raise Unavailable(
            f"PENDING: request {which.hex()} is not on the ledger yet. Send it with `fl-node leave`, "
            "or have an auditor run `audit record` on its file"
        )
    # Once an outcome has left the node its seed is public, so there is never a second one.
    if not progress.HasField("outcome") and answer_in(view.federation, view.head, view.reply).testable:
        progress.outcome.CopyFrom(_test(member, view, progress))
        member.folder.save_progress(erasure)
    saved_to, refused = None, False
    if progress.HasField("outcome") and not view.reply.request.HasField("test"):
        refused = not _can_be_recorded(view, progress.outcome)
        if output:
            saved_to = output
            armour.save(output, pb.Filing(outcome=progress.outcome))
        elif not refused:
            view = _record(member, pb.Filing(outcome=progress.outcome), which)
    answer = answer_in(view.federation, view.head, view.reply, OwnChecks(refused_test=refused))
    return Checked(view, answer, _verify_line(member.folder, view.reply), saved_to)


def render(checked: Checked) -> str:
    view = checked.view
    *lines, verdict = explain(checked.answer)
    if checked.absent_from:
        lines.append(
            f"absence    proved for all its covered updates in each of that model's {checked.absent_from} rounds"
        )
    if checked.saved_to:
        return "\n".join(
            [
                *lines,
                f"The test is in {checked.saved_to}. The verdict follows once an auditor runs `audit record` on it.",
            ]
        )
    if checked.answer.kind == pb.Verdict.PENDING:
        waiting = [f"waiting    for {view.waiting_for}, says the gateway"] if view.waiting_for else []
        return "\n".join([*lines, *waiting, verdict])
    single_party = f" {SINGLE_PARTY}" if view.federation.charter.single_party else ""
    return "\n".join([*lines, verdict, LIMITS + single_party])


def _test(member: Membership, view: LedgerView, progress: api.ErasureProgress) -> pb.Signed:
    probes, model, request = messages.kept_in(progress), view.reply.verdict.model, view.reply.request
    labels = probes.right_answers
    digests: list[bytes] = []
    outcome = pb.Outcome(federation=member.federation, request=request.id, seed=progress.seed, labels=labels)
    for query in messages.queries(probes, model):
        signed = member.link.predict(query)
        answers = verify(pb.Answers, signed, view.federation.charter.gateway_key)
        if (answers.federation, answers.model, len(answers.labels)) != (member.federation, model, len(answers.probes)):
            raise Failed(_OTHER_ANSWERS)
        digests += answers.probes
        outcome.answers.add(body=signed.body, signature=signed.signature)
    if [len(digest) for digest in digests] != [DIGEST_SIZE] * len(probes):
        raise Failed(_OTHER_ANSWERS)
    if hypothesis_test.commit(progress.seed, request.mark.pairs, digests, labels) != progress.commitment:
        raise Failed(_OTHER_ANSWERS)
    return sign(member.key, outcome)


def _can_be_recorded(view: LedgerView, outcome: pb.Signed) -> bool:
    """Tells whether the ledger takes this test. Version 1 refuses one whose model an erasure has since retired."""
    tested = decode(pb.Answers, decode(pb.Outcome, outcome.body).answers[0].body).model
    verdict = view.reply.verdict
    return versions.numbered(view.federation.version).one_answer or (verdict.testable and verdict.model == tested)


def _record(member: Membership, filing: pb.Filing, which: bytes) -> LedgerView:
    try:
        member.link.file(filing)
        view = member.read(request=which)
        if not view.reply.request.HasField("test"):
            raise Failed("it said that it had, but the ledger does not show it")
    except Problem as problem:
        raise Unavailable(
            f"the gateway did not record the test: {problem}. Run this again, or save the test with "
            "`fl-node verify-unlearning -o FILE` and give that to an auditor for `audit record`"
        ) from None
    return view


def _verify_line(folder: NodeFolder, reply: pb.Reply) -> int:
    """Opens each accumulator whole, which proves all our updates absent at the price of one proof a round."""
    ours = {turn.digest for turn in folder.turns() if turn.round <= reply.request.through}
    for members in reply.line:
        if accumulate(members.updates) != members.accumulators or not ours.isdisjoint(members.updates):
            raise Failed(
                f"the ledger calls the model clean, but round {members.round} may hold an update of this node's"
            )
    return len(reply.line)


def probe_file(erasure: Erasure) -> api.ProbeFile:
    """Returns the probes for an auditor, once the test has made them no secret."""
    progress = erasure.progress
    if not progress.HasField("outcome"):
        raise BadInput("the probes stay secret until `fl-node verify-unlearning` has run its test")
    return messages.exported(messages.kept_in(progress), request_id(progress.request))
