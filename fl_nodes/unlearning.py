"""A leaver's check that it was forgotten: ask the prediction service once, record it, and read the verdict."""

from dataclasses import dataclass
from pathlib import Path

from chaincode import coin
from chaincode.accumulator import accumulate
from chaincode.explanation import LIMITS, SINGLE_PARTY, explain
from fl_nodes.folder import Departure, NodeFolder
from fl_nodes.leaver import questions
from fl_nodes.membership import Membership, Sight
from wire import armour, queries
from wire import node_pb2 as api
from wire import records_pb2 as pb
from wire.errors import BadInput, Failed, Problem, Unavailable
from wire.signing import decode, request_id, sign, verify
from wire.transport import QUERY_BYTES


@dataclass(frozen=True)
class Checked:
    """The ledger's word on a request, and what the node verified for itself."""

    sight: Sight
    absent_from: int  # how many rounds of the judged model's line were shown to hold none of our updates
    saved_to: Path | None  # where the test went, if not to the ledger


def signed_departure(folder: NodeFolder, prefix: str = "") -> Departure:
    """Returns the latest signed request, or the one whose id starts with `prefix`."""
    folder.require(api.Invite)
    for departure in reversed(folder.departures()):
        progress = departure.progress
        if progress.HasField("request") and request_id(progress.request).hex().startswith(prefix.lower()):
            return departure
    raise BadInput(f"this node has made no {'such ' if prefix else ''}erasure request; `fl-node leave` makes one")


def check(member: Membership, departure: Departure, output: Path | None = None) -> Checked:
    """Runs the watermark test if it is due, and reads the verdict. No probe is sent until the model is named."""
    progress = departure.progress
    which = request_id(progress.request)
    sight = member.read(request=which)
    if not sight.standing.HasField("request"):
        raise Unavailable(
            f"PENDING: request {which.hex()} is not on the ledger yet. Send it with `fl-node leave`, "
            "or have an auditor run `audit record` on its file"
        )
    saved_to = None
    if sight.standing.verdict.testable:
        # Once an outcome has left the node its seed is public, so there is never a second one.
        if not progress.HasField("outcome"):
            progress.outcome.CopyFrom(_test(member, sight, progress))
            member.folder.save_progress(departure)
        if output:
            saved_to = output
            armour.save(output, pb.Filing(outcome=progress.outcome))
        elif _tested_model(progress.outcome) == sight.standing.verdict.model:
            sight = _record(member, pb.Filing(outcome=progress.outcome), which)
    return Checked(sight, _verify_line(member.folder, sight.standing), saved_to)


def render(checked: Checked) -> str:
    sight, standing = checked.sight, checked.sight.standing
    *lines, verdict = explain(standing.request, standing.verdict)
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
    if standing.verdict.kind == pb.Verdict.PENDING:
        waiting = [f"waiting    for {sight.waiting_for}, says the gateway"] if sight.waiting_for else []
        return "\n".join([*lines, *waiting, verdict])
    single_party = f" {SINGLE_PARTY}" if sight.federation.charter.single_party else ""
    return "\n".join([*lines, verdict, LIMITS + single_party])


def _test(member: Membership, sight: Sight, progress: api.Leaving) -> pb.Signed:
    inputs, labels = questions(progress)
    packed, model = queries.pack(inputs), sight.standing.verdict.model
    outcome = pb.Outcome(
        federation=member.federation, request=sight.standing.request.id, seed=progress.seed, labels=labels
    )
    size = min(queries.MAX_INPUTS, max(1, QUERY_BYTES // len(packed[0])))
    for start in range(0, len(packed), size):
        batch = packed[start : start + size]
        signed = member.link.predict(api.Query(model=model, salt=progress.salt, inputs=batch))
        answers = verify(pb.Answers, signed, sight.federation.charter.gateway_key)
        digests = [coin.probe_digest(progress.salt, probe) for probe in batch]
        if (answers.federation, answers.model, answers.probes, len(answers.labels)) != (
            member.federation,
            model,
            digests,
            len(batch),
        ):
            raise Failed("the prediction service signed answers for other probes or another model; tell the auditor")
        outcome.answers.add(body=signed.body, signature=signed.signature)
    return sign(member.key, outcome)


def _tested_model(outcome: pb.Signed) -> bytes:
    return decode(pb.Answers, decode(pb.Outcome, outcome.body).answers[0].body).model


def _record(member: Membership, filing: pb.Filing, which: bytes) -> Sight:
    try:
        member.link.file(filing)
        sight = member.read(request=which)
        if not sight.standing.request.HasField("test"):
            raise Failed("it said that it had, but the ledger does not show it")
    except Problem as problem:
        raise Unavailable(
            f"the gateway did not record the test: {problem}. Run this again, or save the test with "
            "`fl-node verify-unlearning -o FILE` and give that to an auditor for `audit record`"
        ) from None
    return sight


def _verify_line(folder: NodeFolder, standing: pb.Standing) -> int:
    """Opens each accumulator whole, which proves all our updates absent at the price of one proof a round."""
    ours = {turn.digest for turn in folder.turns() if turn.round <= standing.request.through}
    for members in standing.line:
        if accumulate(members.updates) != members.accumulators or not ours.isdisjoint(members.updates):
            raise Failed(
                f"the ledger calls the model clean, but round {members.round} may hold an update of this node's"
            )
    return len(standing.line)


def probe_file(departure: Departure) -> api.ProbeFile:
    """Returns the probes for an auditor, once the test has made them no secret."""
    progress = departure.progress
    if not progress.HasField("outcome"):
        raise BadInput("the probes stay secret until `fl-node verify-unlearning` has run its test")
    inputs = queries.pack(questions(progress)[0])
    return api.ProbeFile(
        format=queries.PROBES_FORMAT, request=request_id(progress.request), salt=progress.salt, inputs=inputs
    )
