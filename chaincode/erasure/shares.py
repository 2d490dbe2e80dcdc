"""Works out, in exact fractions, by how much of each stored update approximate unlearning corrects a model."""

from collections.abc import Sequence
from fractions import Fraction
from typing import cast

from chaincode.erasure.lineage import line, used_updates
from chaincode.erasure.method import Correction, Shares
from chaincode.erasure.methods import method_behind
from chaincode.state import LedgerState, statement_of
from fl_core.messages.generated import records_pb2 as pb


def terms(state: LedgerState, correction: pb.Round) -> list[pb.Job.Input]:
    rounds = line(state, correction.base_round)
    corrections = [*(round_ for round_ in rounds if round_.corrects), correction]
    leavers = [cover.participant for cover in correction.corrects]
    state.updates.many([(round_.number, who) for round_ in rounds for who in leavers])
    return [
        pb.Job.Input(update=digest, weight=1, coefficient=float(change), clip_norm=round_.robustness.clip_norm)
        for round_ in rounds
        if any(state.updates.get(round_.number, who) for who in leavers)
        for digest, change in _terms_of(state, round_, corrections)
    ]


def _terms_of(state: LedgerState, round_: pb.Round, corrections: Sequence[pb.Round]) -> list[tuple[bytes, Fraction]]:
    """Returns the last correction's change to each update of a round, given what earlier corrections left."""
    digests, shares = {}, {}
    for update in used_updates(state, round_):
        statement = statement_of(update)
        digests[statement.participant] = statement.update
        shares[statement.participant] = Fraction(update.weight, round_.total_weight)
    changes: Shares = {}
    for correction in corrections:
        leavers = [cover.participant for cover in correction.corrects if cover.through >= round_.number]
        covered = {who: shares.pop(who) for who in leavers if who in shares}
        changes = cast(Correction, method_behind(correction.purpose)).changes(covered, shares) if covered else {}
        shares = {who: share + changes.get(who, 0) for who, share in shares.items()}
    return [(digests[who], change) for who, change in changes.items()]
