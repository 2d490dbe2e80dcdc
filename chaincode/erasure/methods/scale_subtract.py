"""Works out, in exact fractions, by how much of each stored update approximate unlearning corrects a model."""

from collections.abc import Iterable, Sequence
from fractions import Fraction

from chaincode.erasure.lineage import CORRECTIONS, EXACT, line
from chaincode.rounds.lifecycle import used_updates
from chaincode.state import LedgerState, statement_of
from fl_core.messages.generated import records_pb2 as pb

# What scaling leaves of a covered update. The others in its round grow in proportion to fill the gap.
SHRINK_TO = Fraction(1, 64)


def suits(method: pb.Unlearning, aggregations: Iterable[pb.Aggregation]) -> bool:
    """Says whether a method can undo these rules: an update has a share to take out or replay only in a mean."""
    return method in EXACT or all(rule == pb.FEDAVG for rule in aggregations)


def suits_model(state: LedgerState, method: pb.Unlearning) -> bool:
    """Says whether a method can undo the rounds behind the current model, whatever the rules have since become."""
    rounds = line(state, state.head.model_round)
    # A calibrated update went in at lengths that are deleted, so nobody can tell its share any more.
    calibrated = state.head.replay or any(round_.purpose == pb.Round.CALIBRATE for round_ in rounds)
    if calibrated and method in (pb.SCALE, pb.SUBTRACT):
        return False
    return suits(method, (round_.aggregation for round_ in rounds))


def terms(state: LedgerState, correction: pb.Round) -> list[pb.Job.Input]:
    rounds = line(state, correction.base_round)
    corrections = [*(round_ for round_ in rounds if round_.purpose in CORRECTIONS), correction]
    leavers = [cover.participant for cover in correction.corrects]
    state.updates.many([(round_.number, who) for round_ in rounds for who in leavers])
    return [
        pb.Job.Input(update=digest, coefficient=float(change), clip_norm=round_.robustness.clip_norm)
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
    changes: dict[bytes, Fraction] = {}
    for correction in corrections:
        covered = [c.participant for c in correction.corrects if c.through >= round_.number]
        kept = SHRINK_TO if correction.purpose == pb.Round.SCALE else 0
        changes = {who: (kept - 1) * shares.pop(who) for who in dict.fromkeys(covered) if who in shares}
        if correction.purpose == pb.Round.SCALE and changes and shares:
            growth = -sum(changes.values(), Fraction()) / sum(shares.values())
            changes |= {who: share * growth for who, share in shares.items()}
            shares = {who: share + changes[who] for who, share in shares.items()}
    return [(digests[who], change) for who, change in changes.items()]
