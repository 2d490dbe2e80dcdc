"""Checks that a node's update is in a round's model, by a membership proof against the endorsed accumulator."""

from collections.abc import Sequence
from dataclasses import dataclass

from chaincode.crypto.accumulator import bucket_value, verify_absent, verify_member
from chaincode.rounds.lifecycle import has_ended
from chaincode.state import statement_of
from chaincode.view import MAX_ABSENT
from fl_core.base.errors import Failed, Unavailable
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import public, verify
from fl_nodes.client.session import LedgerView, Membership
from fl_nodes.journal import Turn

LEFT_OUT = {
    pb.LeftOut.NO_EXAMPLES: "it claimed no examples",
    pb.LeftOut.MALFORMED: "its file does not hold the federation's tensors",
    pb.LeftOut.NOT_FINITE: "it holds NaN or infinity",
    pb.LeftOut.PASSED_OVER: "Krum passed it over as too far from the others, though an erasure would cover it",
}
ABANDONED = {
    pb.Round.TOO_FEW_UPDATES: "too few updates came",
    pb.Round.FILE_UNAVAILABLE: "the gateway says that a file was missing or damaged",
    pb.Round.NO_USABLE_UPDATE: "no update was usable",
    pb.Round.ERASURE: "an erasure request cut it short",
    pb.Round.ROLLBACK: "the organisations went back to an earlier model",
    pb.Round.REVOCATION: "one of its participants was revoked",
}


@dataclass(frozen=True)
class Inclusion:
    """Whether an update is in a round's model, in words too, with the proof if it is."""

    included: bool
    text: str
    proof: bytes = b""


def judge(member: Membership, view: LedgerView, round_: pb.Round, turn: Turn | None) -> Inclusion:
    """Verifies whether this node's update is in the model of a round that has ended.

    After a restart the ledger may hold an earlier update of ours than `turn`'s.
    """
    if not view.reply.HasField("update"):
        if turn and not turn.receipt and round_.status == pb.Round.ABANDONED:
            return _abandoned(round_)
        if turn and turn.receipt:
            return Inclusion(
                False, "NOT INCLUDED: the gateway signed a receipt but never recorded it; tell the auditor"
            )
        return Inclusion(
            False, "not included: " + ("it was not recorded in time" if turn else "this node sent no update")
        )
    digest = verify(pb.Statement, view.reply.update.statement, public(member.key)).update
    if round_.status == pb.Round.ABANDONED:
        return _abandoned(round_)
    value = bucket_value(round_.accumulators, digest)
    for entry in round_.left_out:
        if entry.update == digest:
            verify_absent(value, digest, view.reply.witness)
            return Inclusion(False, f"not included: {LEFT_OUT[entry.reason]}")
    verify_member(value, digest, view.reply.witness)
    return Inclusion(True, "included, proof verified", value + view.reply.witness)


def _abandoned(round_: pb.Round) -> Inclusion:
    return Inclusion(False, f"not included: the round was abandoned because {ABANDONED[round_.abandoned]}")


def recorded_digest(view: LedgerView, turn: Turn) -> bytes:
    """Returns the digest of our update as the ledger has it, or else as it was sent."""
    return statement_of(view.reply.update).update or turn.digest


def verify_round(member: Membership, number: int) -> Inclusion:
    """Checks a round afresh. Where this node is not in it, proves each of the node's updates absent."""
    view = member.read(round_=number)
    round_ = view.rounds.get(number)
    if round_ is None or not has_ended(round_):
        raise Unavailable(f"round {number} has not ended; the ledger is at round {view.head.last_round}")
    turn = member.folder.turn(number)
    found = judge(member, view, round_, turn)
    if turn and turn.proof and found.proof != turn.proof:
        raise Failed(f"the ledger's proof for round {number} is not the one that this node kept; tell the auditor")
    digests = [each.digest for each in member.folder.turns()]
    if found.included or not round_.accumulators or not digests:
        return found
    for start in range(0, len(digests), MAX_ABSENT):
        _prove_absent(member, round_, digests[start : start + MAX_ABSENT])
    return Inclusion(False, f"{found.text}; non-membership verified for all {len(digests)} of its updates")


def _prove_absent(member: Membership, round_: pb.Round, digests: Sequence[bytes]) -> None:
    witnesses = member.read(round_=round_.number, absent=digests).reply.absences
    for digest, witness in zip(digests, witnesses, strict=True):
        verify_absent(bucket_value(round_.accumulators, digest), digest, witness)
