"""Decides what an honest gateway does next. It looks only at the ledger's state, so a restart loses nothing."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from google.protobuf.message import Message

from chaincode.erasure import lineage
from chaincode.erasure.methods import FALLBACK, METHODS
from chaincode.erasure.stage import TRANSITIONS, Stage, current_attempt, stage_of
from chaincode.erasure.verdict import verdict_on
from chaincode.rounds import expiry, lifecycle
from chaincode.state import LedgerState
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb

# A replay that is not over this long before a deadline is given up, so that the files are deleted in time.
LAST_CALL_MS = 86_400_000


@dataclass(frozen=True)
class Step:
    """A call of the contract that the gateway is to make."""

    function: str
    argument: Message


def erasure_step(state: LedgerState, time_ms: int) -> Step | None:
    head, round_ = state.head, state.open_round
    if round_ and round_.corrects:
        return None
    unfinished = [state.requests[which] for which in head.unfinished]
    waiting = [request for request in unfinished if stage_of(request) in (Stage.RECORDED, Stage.UNLEARNING)]
    undeleted = [request for request in unfinished if stage_of(request) == Stage.DELETING]
    # Before any new request: a restart may find the files gone, and a second replay must not count on them.
    if head.replay and undeleted and _replay_is_over(state, undeleted, time_ms):
        return _move_on(undeleted[0])
    if failed := [request for request in state.requests.all() if _correction_failed(state, request, time_ms)]:
        waiting = list({request.id: request for request in waiting + failed}.values())
    if waiting:
        second_try = any(request.attempts for request in waiting)
        usual = METHODS[state.federation.rules.unlearning]
        method = usual if usual.suits(head, lineage.line(state, head.model_round)) and not second_try else FALLBACK
        return Step("unlearn", pb.Unlearn(requests=[request.id for request in waiting], method=method.number))
    if head.replay:
        return None
    if undeleted:
        return _move_on(undeleted[0])
    if unfinished and (head.depth >= head.retrain_to or not head.enrolled):
        return _move_on(unfinished[0])
    return None


def _move_on(request: pb.Request) -> Step:
    return Step(TRANSITIONS[stage_of(request)].function, pb.RequestId(request=request.id))


def _replay_is_over(state: LedgerState, requests: Sequence[pb.Request], time_ms: int) -> bool:
    head, round_ = state.head, state.open_round
    if round_ and round_.status == pb.Round.SEALED:  # its model may be in the store already
        return False
    under_way = head.enrolled and state.rounds[head.replay[-1]].depth > head.depth
    return not under_way or any(time_ms > each.deadline_ms - LAST_CALL_MS for each in requests)


def _correction_failed(state: LedgerState, request: pb.Request, time_ms: int) -> bool:
    return (
        request.HasField("test")
        and current_attempt(request).applied
        and not METHODS[current_attempt(request).method].exact
        and verdict_on(state, request, time_ms).kind == pb.Verdict.NOT_FORGOTTEN
        and bool(lineage.debts(lineage.line(state, state.head.model_round), request))
    )


def expiry_step(state: LedgerState) -> Step | None:
    """Lets updates expire a tenth of `keep_rounds` at a time, so that it seldom costs a transaction."""
    through = expiry.may_expire_through(state)
    due = through - state.head.expired_through > state.federation.rules.keep_rounds // 10
    return Step("expire", pb.RoundNumber(round=through)) if due else None


def round_step(state: LedgerState, time_ms: int, online: Set[bytes]) -> Step | None:
    round_ = state.open_round
    if round_ is None:
        idle = lifecycle.is_idle(state.federation, state.head)
        return None if idle else Step("open", pb.RoundNumber(round=state.head.last_round + 1))
    if round_.status == pb.Round.SEALED:
        # A deletion follows a correction or a replay, and must not meet updates that are stored but not yet recorded.
        deletes = round_.corrects or state.head.replay
        return Step("close", pb.Closing(round=round_.number, open_next=not deletes))
    if lifecycle.may_seal(round_, len(state.updates.all(round_.number)), time_ms):
        return Step("record", pb.Recording(seal=True))
    if time_ms < round_.deadline_ms:
        return None
    # A new draw helps only if it could pick someone who is there. Otherwise the round waits.
    there = [who for who in online if lifecycle.may_be_selected(state.participants[who])]
    if len(there) >= round_.min_updates and not all(lifecycle.is_selected(round_, who) for who in there):
        return Step("abandon", pb.RoundNumber(round=round_.number))
    return None


def has_news(state: LedgerState, interest: api.Interest) -> bool:
    head, ask, round_ = state.head, interest.ask, state.open_round
    participant = state.participants.get(ask.participant)
    if participant and participant.revoked_ms:
        return True
    if interest.done_with > head.last_round:  # the ledger has gone back
        return True
    if ask.round and (ask.round < head.last_round or round_ is None):
        return True
    if round_ is None:
        return interest.idleness and lifecycle.is_idle(state.federation, state.head)
    return (
        round_.status == pb.Round.OPEN
        and round_.number > interest.done_with
        and lifecycle.is_selected(round_, ask.participant)
    )


def waiting_for(state: LedgerState) -> str:
    head, round_, rules = state.head, state.open_round, state.federation.rules
    if round_ is None:
        missing = 0 if head.last_round else rules.min_participants - head.enrolled
        return (
            f"{missing} more of the {rules.min_participants} participants that it takes to start" if missing > 0 else ""
        )
    if round_.status == pb.Round.SEALED:
        return f"the endorsers to compute the model of round {round_.number}"
    have = len(state.updates.all(round_.number))
    left = f", with {head.retrain_to - head.depth} rounds of retraining to go" if head.depth < head.retrain_to else ""
    return f"sites to send their updates for round {round_.number} ({have} of {round_.quorum} are in){left}"
