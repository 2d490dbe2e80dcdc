"""Takes a round through its life: it opens, records updates, is sealed, and then closes or is abandoned."""

import bisect
import hashlib
import heapq
from collections.abc import Iterable, Sequence

from chaincode import replay
from chaincode.records import Records, statement_of
from ledger.contract import Call, Refused
from wire import records_pb2 as pb
from wire.signing import decode, verify


def next_task(federation: pb.Federation, head: pb.Head) -> pb.Round.Task | None:
    """Returns the purpose of the next round, or None if no round is due."""
    if head.enrolled < (1 if head.last_round else federation.rules.min_participants):
        return None
    if head.depth < head.retrain_to:
        return pb.Round.RETRAIN
    if head.depth < federation.rules.rounds:
        return pb.Round.TRAIN
    return pb.Round.REOPENED if head.reopenings else None


def select(federation: bytes, number: int, base_model: bytes, candidates: Iterable[bytes], count: int) -> list[bytes]:
    """Draws `count` candidates, by tickets that nobody knows before the base model exists."""
    seed = b"fedwitness selection\0" + federation + number.to_bytes(4) + base_model
    return sorted(heapq.nsmallest(count, candidates, key=lambda who: hashlib.sha256(seed + who).digest()))


def may_be_selected(participant: pb.Participant) -> bool:
    return not (participant.departed or participant.revoked_ms)


def has_ended(round_: pb.Round) -> bool:
    return round_.status in (pb.Round.CLOSED, pb.Round.ABANDONED)


def is_selected(round_: pb.Round, participant: bytes) -> bool:
    index = bisect.bisect_left(round_.selected, participant)
    return index < len(round_.selected) and round_.selected[index] == participant


def begin(records: Records, call: Call, task: pb.Round.Task) -> pb.Round:
    """Returns a new round on the current model, and marks it open. The caller stores it."""
    head = records.head
    if head.round_open:
        raise Refused(f"round {head.last_round} is still open")
    head.last_round += 1
    head.round_open = True
    records.save_head()
    return pb.Round(
        number=head.last_round,
        task=task,
        base_round=head.model_round,
        base_model=records.model,
        opened_ms=call.time_ms,
        deadline_ms=call.time_ms + 1000 * records.federation.rules.round_seconds,
    )


def open_round(records: Records, call: Call, which: pb.RoundNumber) -> None:
    federation, rules = records.federation, records.federation.rules
    task = next_task(federation, records.head)
    if task is None or which.round != records.head.last_round + 1:
        raise Refused(f"round {which.round} is not due")
    round_ = begin(records, call, task)
    round_.aggregation = rules.aggregation
    _draw(records, round_, [each for each in records.participants.all() if may_be_selected(each)])
    round_.quorum = min(rules.quorum or len(round_.selected), len(round_.selected))
    round_.min_updates = min(rules.min_updates, round_.quorum)
    if rules.HasField("robustness"):
        round_.robustness.CopyFrom(rules.robustness)
    records.rounds.put(round_, round_.number)


def _draw(records: Records, round_: pb.Round, remaining: Sequence[pb.Participant]) -> None:
    """Selects the participants. In retraining that goes with the method, which may give the round another task."""
    federation, retraining = records.federation, round_.task == pb.Round.RETRAIN
    count = federation.rules.participants_per_round or len(remaining)
    replayed = replay.rounds_to_replay(records, round_) if retraining else []
    stored = replay.stored_updates(records, replayed, remaining)
    calibrates = bool(stored) and len(stored) >= min(federation.rules.min_updates, count, len(remaining))
    candidates = list(stored) if calibrates else [each.id for each in remaining]
    round_.selected.extend(select(federation.id, round_.number, round_.base_model, candidates, count))
    if calibrates:
        replay.calibrate(records, round_, len(replayed), stored)
    elif retraining and records.head.rapid:
        replay.make_rapid(records, round_)


def check_statement(records: Records, signed: pb.Signed) -> pb.Statement:
    """Returns a signed statement's body if it may be recorded now, and refuses it otherwise."""
    statement = verify(pb.Statement, signed, records.participants[decode(pb.Statement, signed.body).participant].key)
    records.require_ours(statement.federation)
    round_ = records.open_round
    if round_ is None or round_.number != statement.round or round_.status != pb.Round.OPEN:
        raise Refused(f"round {statement.round} is not taking updates")
    if not is_selected(round_, statement.participant):
        raise Refused(f"this participant was not selected for round {statement.round}")
    if statement.base_model != round_.base_model:
        raise Refused(f"this update was not made on the base model of round {statement.round}")
    if len(statement.update) != 32 or len(statement.commitment) != 32 or statement.accuracy_ppm > 1_000_000:
        raise Refused("this statement's digest, commitment or accuracy is malformed")
    if records.updates.get(statement.round, statement.participant):
        raise Refused(f"this participant already has an update in round {statement.round}")
    # Otherwise a leaver's update could come back under another name, or a model be deleted as an update.
    if records.files.get(statement.update):
        raise Refused("this file is already on the ledger")
    return statement


def record(records: Records, call: Call, recording: pb.Recording) -> None:
    claimed = [decode(pb.Statement, signed.body) for signed in recording.statements]
    records.participants.many([(statement.participant,) for statement in claimed])
    records.updates.many([(statement.round, statement.participant) for statement in claimed])
    records.files.many([(statement.update,) for statement in claimed])
    for signed in recording.statements:
        statement = check_statement(records, signed)
        weight = min(statement.examples, records.federation.rules.max_examples)
        update = pb.Update(statement=signed, weight=weight, recorded_ms=call.time_ms)
        records.updates.put(update, statement.round, statement.participant)
        records.files.put(pb.FileRecord(round=statement.round, participant=statement.participant), statement.update)
    if recording.seal:
        _seal(records, call)


def may_seal(round_: pb.Round, updates: int, time_ms: int) -> bool:
    return updates >= (round_.min_updates if time_ms >= round_.deadline_ms else round_.quorum)


def _seal(records: Records, call: Call) -> None:
    round_ = records.open_round
    if round_ is None or round_.status != pb.Round.OPEN:
        raise Refused("no round is taking updates")
    count = len(records.updates.all(round_.number))
    if not may_seal(round_, count, call.time_ms):
        raise Refused(f"round {round_.number} has {count} of {round_.quorum} updates, too few to seal it now")
    round_.status = pb.Round.SEALED
    records.rounds.put(round_, round_.number)


def abandon(records: Records, call: Call, which: pb.RoundNumber) -> None:
    """Abandons the open round, but only past its deadline, so that the gateway cannot redraw a selection at will."""
    round_ = records.open_round
    if round_ is None or round_.number != which.round:
        raise Refused(f"round {which.round} is not open")
    if call.time_ms < round_.deadline_ms:
        raise Refused(f"round {which.round} has not reached its deadline")
    sealed = round_.status == pb.Round.SEALED
    if not sealed and may_seal(round_, len(records.updates.all(round_.number)), call.time_ms):
        raise Refused(f"round {which.round} has enough updates to be sealed")
    give_up(records, call, round_, pb.Round.FILE_UNAVAILABLE if sealed else pb.Round.TOO_FEW_UPDATES)


def withdraw(records: Records, call: Call, participant: bytes, reason: pb.Round.Abandoned) -> None:
    """Keeps any update of the participant's, recorded or on its way, out of later models. The caller saves the head."""
    round_ = records.open_round
    if round_ and is_selected(round_, participant):
        give_up(records, call, round_, reason)
    for reopening in list(records.head.reopenings):
        if reopening.participant == participant:
            records.head.reopenings.remove(reopening)


def end_replay(records: Records, call: Call) -> None:
    """Ends FedEraser's replay, so that no stored update reaches a later model. Ordinary rounds retrain the rest."""
    if records.head.replay:
        round_ = records.open_round
        if round_ and round_.task == pb.Round.CALIBRATE:
            give_up(records, call, round_, pb.Round.ERASURE)
        del records.head.replay[:]
        records.save_head()


def give_up(records: Records, call: Call, round_: pb.Round, reason: pb.Round.Abandoned) -> None:
    round_.abandoned = reason
    end(records, call, round_, pb.Round.ABANDONED)


def end(records: Records, call: Call, round_: pb.Round, status: pb.Round.Status) -> None:
    round_.status, round_.ended_ms = status, call.time_ms
    records.rounds.put(round_, round_.number)
    records.head.round_open = False
    records.save_head()


def used_updates(records: Records, round_: pb.Round) -> list[pb.Update]:
    """Returns the updates that made a closed round's model."""
    left_out = {entry.update for entry in round_.left_out}
    updates = records.updates.all(round_.number)
    return [update for update in updates if statement_of(update).update not in left_out] if left_out else updates


def members(records: Records, round_: pb.Round) -> list[bytes]:
    """Returns the digests in a closed round's accumulators."""
    return [statement_of(update).update for update in used_updates(records, round_)]
