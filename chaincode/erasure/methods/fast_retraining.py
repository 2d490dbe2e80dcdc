"""Retrains in fewer rounds than were retired, and says what each such round stands for and draws on.

Rapid retraining draws only on models that its base descends from, so it adds nothing to a lineage. FedEraser (Liu, Ma,
Yang, Wang and Liu, 2021) draws on retired rounds, and its rounds say so in `draws_on`. Whatever cannot be replayed is
retrained in an ordinary round.
"""

from collections.abc import Sequence
from itertools import takewhile

from chaincode.erasure.lineage import ancestry, line, retired_under
from chaincode.state import LedgerState, statement_of
from fl_core.messages.generated import records_pb2 as pb

STRIDE = 2  # retired rounds for each new one
SNAPSHOTS = 2

# Only in these is an update's length that of one round's training.
ORDINARY = (pb.Round.TRAIN, pb.Round.RETRAIN, pb.Round.REOPENED)
# The same sites and files would most likely fail again.
_FAILURES = (pb.Round.TOO_FEW_UPDATES, pb.Round.FILE_UNAVAILABLE, pb.Round.NO_USABLE_UPDATE)


def extend(state: LedgerState, retired: Sequence[pb.Round]) -> None:
    """Adds retired rounds to FedEraser's replay, beside any that it still holds. The caller saves the head."""
    head = state.head
    rounds = [*(state.rounds[number] for number in head.replay), *retired]
    by_depth = {round_.depth: round_.number for round_ in rounds if round_.purpose in ORDINARY}
    head.replay[:] = [by_depth[depth] for depth in sorted(by_depth)]


def is_under_way(state: LedgerState) -> bool:
    head = state.head
    return bool(head.replay and head.enrolled) and state.rounds[head.replay[-1]].depth > head.depth


def make_rapid(state: LedgerState, round_: pb.Round) -> None:
    """Makes a round of retraining a rapid one."""
    head = state.head
    round_.purpose, round_.stands_for = pb.Round.RAPID_RETRAIN, min(STRIDE, head.retrain_to - head.depth)
    earlier = line(state, round_.base_round)[-2::-1][:SNAPSHOTS]
    round_.snapshots.extend(each.model for each in takewhile(lambda r: not retired_under(state, r.number), earlier))


def rounds_to_replay(state: LedgerState, round_: pb.Round) -> list[pb.Round]:
    """Returns the retired rounds that a new round of retraining would replay."""
    head = state.head
    if not head.replay or round_.aggregation != pb.FEDAVG:
        return []
    before = state.rounds[round_.number - 1]
    if before.purpose == pb.Round.CALIBRATE and before.abandoned in _FAILURES:
        return []
    by_depth = {each.depth: each for each in state.rounds.many([(number,) for number in head.replay]) if each}
    depths = range(head.depth + 1, head.depth + STRIDE + 1)
    return [by_depth[depth] for depth in takewhile(by_depth.__contains__, depths)]


def stored_updates(
    state: LedgerState, rounds: Sequence[pb.Round], participants: Sequence[pb.Participant]
) -> dict[bytes, int]:
    """Finds, for each participant, the first of the rounds with a used update of its that no request covers."""
    covered_through = {each.id: state.requests[each.requests[-1]].through for each in participants if each.requests}
    remaining, found = {each.id for each in participants}, dict[bytes, int]()
    for round_ in rounds:
        left_out = {entry.update for entry in round_.left_out}
        for statement in map(statement_of, state.updates.all(round_.number)):
            who = statement.participant
            if who in remaining and statement.update not in left_out and round_.number > covered_through.get(who, 0):
                found.setdefault(who, round_.number)
    return found


def calibrate(state: LedgerState, round_: pb.Round, stands_for: int, stored: dict[bytes, int]) -> None:
    """Makes a round of retraining a calibration. Its participants were drawn from `stored`."""
    round_.purpose, round_.stands_for = pb.Round.CALIBRATE, stands_for
    round_.stored_in.extend(stored[who] for who in round_.selected)
    drawn = {number for source in set(round_.stored_in) for number in ancestry(line(state, source))}
    round_.draws_on.extend(sorted(drawn - ancestry(line(state, round_.base_round))))


def add_lengths(state: LedgerState, round_: pb.Round, job: pb.Job) -> None:
    """Pairs each of a calibration's inputs with the stored update that gives it its lengths."""
    stored_in = dict(zip(round_.selected, round_.stored_in, strict=True))
    senders = [statement_of(update).participant for update in state.updates.all(round_.number)]
    stored = state.updates.many([(stored_in[who], who) for who in senders])
    job.calibration = True
    for entry, who, update in zip(job.inputs, senders, stored, strict=True):
        entry.stored = statement_of(update or pb.Update()).update
        entry.clip_norm = state.rounds[stored_in[who]].robustness.clip_norm
