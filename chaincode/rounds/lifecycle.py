"""Takes a round through its life: it opens, records updates, is sealed, and then closes or is abandoned."""

import bisect
import hashlib
import heapq
from collections.abc import Iterable
from functools import partial

from chaincode.erasure.lineage import used_updates
from chaincode.erasure.methods import METHODS
from chaincode.state import LedgerState, statement_of
from fl_core.ledger.contract_api import Call, Refused
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import decode, verify


def next_purpose(federation: pb.Federation, head: pb.Head) -> pb.Round.Purpose | None:
    """Returns the purpose of the next round, or None if no round is due."""
    if head.enrolled < (1 if head.last_round else federation.rules.min_participants):
        return None
    if head.depth < head.retrain_to:
        return pb.Round.RETRAIN
    if head.depth < federation.rules.rounds:
        return pb.Round.TRAIN
    return pb.Round.REOPENED if head.reopenings else None


def is_idle(federation: pb.Federation, head: pb.Head) -> bool:
    """Returns whether no round is open or due."""
    return not head.round_open and next_purpose(federation, head) is None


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


def begin(state: LedgerState, call: Call, purpose: pb.Round.Purpose) -> pb.Round:
    """Returns a new round on the current model, and marks it open. The caller stores it."""
    head = state.head
    if head.round_open:
        raise Refused(f"round {head.last_round} is still open")
    head.last_round += 1
    head.round_open = True
    state.save_head()
    return pb.Round(
        number=head.last_round,
        purpose=purpose,
        base_round=head.model_round,
        base_model=state.model,
        opened_ms=call.time_ms,
        deadline_ms=call.time_ms + 1000 * state.federation.rules.round_seconds,
    )


def open_round(state: LedgerState, call: Call, which: pb.RoundNumber) -> None:
    federation, rules = state.federation, state.federation.rules
    purpose = next_purpose(federation, state.head)
    if purpose is None or which.round != state.head.last_round + 1:
        raise Refused(f"round {which.round} is not due")
    round_ = begin(state, call, purpose)
    round_.aggregation, round_.config = rules.aggregation, rules.config
    remaining = [each for each in state.participants.all() if may_be_selected(each)]
    count = rules.participants_per_round or len(remaining)
    draw = partial(select, federation.id, round_.number, round_.base_model, count=count)
    round_.selected.extend(draw(each.id for each in remaining))
    for method in METHODS.values():
        method.shape(state, round_, remaining, draw)
    round_.quorum = min(rules.quorum or len(round_.selected), len(round_.selected))
    round_.min_updates = min(rules.min_updates, round_.quorum)
    if rules.HasField("robustness"):
        round_.robustness.CopyFrom(rules.robustness)
    state.rounds.put(round_, round_.number)


def check_statement(state: LedgerState, signed: pb.Signed) -> pb.Statement:
    """Returns a signed statement's body if it may be recorded now, and refuses it otherwise."""
    statement = verify(pb.Statement, signed, state.participants[decode(pb.Statement, signed.body).participant].key)
    state.require_ours(statement.federation)
    round_ = state.open_round
    if round_ is None or round_.number != statement.round or round_.status != pb.Round.OPEN:
        raise Refused(f"round {statement.round} is not taking updates")
    if not is_selected(round_, statement.participant):
        raise Refused(f"this participant was not selected for round {statement.round}")
    if statement.base_model != round_.base_model:
        raise Refused(f"this update was not made on the base model of round {statement.round}")
    if len(statement.update) != 32 or len(statement.commitment) != 32 or statement.accuracy_ppm > 1_000_000:
        raise Refused("this statement's digest, commitment or accuracy is malformed")
    if state.updates.get(statement.round, statement.participant):
        raise Refused(f"this participant already has an update in round {statement.round}")
    # Otherwise a leaver's update could come back under another name, or a model be deleted as an update.
    if state.files.get(statement.update):
        raise Refused("this file is already on the ledger")
    return statement


def record(state: LedgerState, call: Call, recording: pb.Recording) -> None:
    claimed = [decode(pb.Statement, signed.body) for signed in recording.statements]
    state.participants.many([(statement.participant,) for statement in claimed])
    state.updates.many([(statement.round, statement.participant) for statement in claimed])
    state.files.many([(statement.update,) for statement in claimed])
    for signed in recording.statements:
        statement = check_statement(state, signed)
        weight = min(statement.examples, state.federation.rules.max_examples)
        update = pb.Update(statement=signed, weight=weight, recorded_ms=call.time_ms)
        state.updates.put(update, statement.round, statement.participant)
        state.files.put(pb.FileRecord(round=statement.round, participant=statement.participant), statement.update)
    if recording.seal:
        _seal(state, call)


def may_seal(round_: pb.Round, updates: int, time_ms: int) -> bool:
    return updates >= (round_.min_updates if time_ms >= round_.deadline_ms else round_.quorum)


def _seal(state: LedgerState, call: Call) -> None:
    round_ = state.open_round
    if round_ is None or round_.status != pb.Round.OPEN:
        raise Refused("no round is taking updates")
    count = len(state.updates.all(round_.number))
    if not may_seal(round_, count, call.time_ms):
        raise Refused(f"round {round_.number} has {count} of {round_.quorum} updates, too few to seal it now")
    round_.status = pb.Round.SEALED
    state.rounds.put(round_, round_.number)


def abandon(state: LedgerState, call: Call, which: pb.RoundNumber) -> None:
    """Abandons the open round, but only past its deadline, so that the gateway cannot redraw a selection at will."""
    round_ = state.open_round
    if round_ is None or round_.number != which.round:
        raise Refused(f"round {which.round} is not open")
    if call.time_ms < round_.deadline_ms:
        raise Refused(f"round {which.round} has not reached its deadline")
    sealed = round_.status == pb.Round.SEALED
    if not sealed and may_seal(round_, len(state.updates.all(round_.number)), call.time_ms):
        raise Refused(f"round {which.round} has enough updates to be sealed")
    give_up(state, call, round_, pb.Round.FILE_UNAVAILABLE if sealed else pb.Round.TOO_FEW_UPDATES)


def withdraw(state: LedgerState, call: Call, participant: bytes, reason: pb.Round.Abandoned) -> None:
    """Keeps any update of the participant's, recorded or on its way, out of later models. The caller saves the head."""
    round_ = state.open_round
    if round_ and is_selected(round_, participant):
        give_up(state, call, round_, reason)
    for reopening in list(state.head.reopenings):
        if reopening.participant == participant:
            state.head.reopenings.remove(reopening)


def end_replay(state: LedgerState, call: Call) -> None:
    """Ends any replay, so that no stored update reaches a later model. Ordinary rounds retrain the rest."""
    if state.head.replay:
        round_ = state.open_round
        if round_ and round_.stored_in:
            give_up(state, call, round_, pb.Round.ERASURE)
        del state.head.replay[:]
        state.save_head()


def give_up(state: LedgerState, call: Call, round_: pb.Round, reason: pb.Round.Abandoned) -> None:
    round_.abandoned = reason
    end(state, call, round_, pb.Round.ABANDONED)


def end(state: LedgerState, call: Call, round_: pb.Round, status: pb.Round.Status) -> None:
    round_.status, round_.ended_ms = status, call.time_ms
    state.rounds.put(round_, round_.number)
    state.head.round_open = False
    state.save_head()


def members(state: LedgerState, round_: pb.Round) -> list[bytes]:
    """Returns the digests in a closed round's accumulators."""
    return [statement_of(update).update for update in used_updates(state, round_)]
