"""Checks a participant's statement of the rounds that it contributed to, for whoever would pay a reward."""

from pathlib import Path
from typing import Any

from chaincode.crypto import accumulator
from chaincode.erasure import lineage
from chaincode.state import LedgerState, statement_of
from fedwitness.audit.check_result import Check, CheckResult, Status, counted, spans
from fedwitness.audit.checks.examination import Examination
from fl_core.base.errors import Failed, require_format
from fl_core.messages import armour
from fl_core.messages.formats import REWARD_CLAIM_FORMAT
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.audit_pb2 import Contributions, RewardClaim
from fl_core.messages.signing import decode, verify


def check_claim(examination: Examination, path: Path) -> tuple[list[CheckResult], dict[str, Any]]:
    """Returns the checks' results, and what the claim establishes if they pass. It needs no model or update files."""
    claim, state = armour.load(path, RewardClaim), examination.state
    require_format(path, claim.format, REWARD_CLAIM_FORMAT)
    try:
        key = state.participants[decode(Contributions, claim.contributions.body).participant].key
        stated = verify(Contributions, claim.contributions, key)
        state.require_ours(stated.federation)
    except Failed as problem:
        return [CheckResult(Check.CLAIM_SIGNATURE, Status.FAILED, str(problem))], {}
    findings = [
        CheckResult(
            Check.CLAIM_SIGNATURE, Status.PASSED, f"by participant {stated.participant.hex()}, for {stated.claimant!r}"
        )
    ]
    numbers = [one.round for one in stated.rounds]
    try:
        if not numbers or len(set(numbers)) < len(numbers):
            raise Failed("it must list each of its rounds once")
        weights = [_weight(state, stated.participant, one) for one in stated.rounds]
    except Failed as problem:
        return [*findings, CheckResult(Check.CONTRIBUTIONS, Status.FAILED, str(problem))], {}
    current = {
        round_.number
        for round_ in lineage.line(state, state.head.model_round)
        # A correction takes an update out and leaves its round on the line.
        if not lineage.erased_under(state, pb.FileRecord(round=round_.number, participant=stated.participant))
    }
    since = spans(number for number in numbers if number not in current)
    detail = f"proved in {counted(len(numbers), 'round')} ({spans(numbers)}), claiming {sum(weights):,} examples in all"
    detail += f"; an erasure has since set aside {since}" if since else ""
    established = {
        "participant": stated.participant.hex(),
        "claimant": stated.claimant,
        "rounds": [
            {"round": number, "weight": weight, "in_current_model": number in current}
            for number, weight in zip(numbers, weights, strict=True)
        ],
    }
    return [*findings, CheckResult(Check.CONTRIBUTIONS, Status.PASSED, detail)], established


def _weight(state: LedgerState, participant: bytes, one: Contributions.One) -> int:
    update = state.updates.get(one.round, participant)
    round_ = state.rounds.get(one.round) or pb.Round()
    used = round_.accumulators and all(entry.update != one.update for entry in round_.left_out)
    if update is None or statement_of(update).update != one.update or not used:
        raise Failed(f"the model of round {one.round} was not made with that update of this participant's")
    value, witness = one.proof[: accumulator.POINT_SIZE], one.proof[accumulator.POINT_SIZE :]
    if value != accumulator.bucket_value(round_.accumulators, one.update):
        raise Failed(f"the proof for round {one.round} is against another accumulator than the ledger's")
    accumulator.verify_member(value, one.update, witness)
    return update.weight
