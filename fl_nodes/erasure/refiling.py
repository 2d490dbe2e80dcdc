"""Notices that the ledger has lost what it once showed this node, as an old backup has, and puts it back."""

from collections.abc import Callable
from dataclasses import replace

from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import decode, request_id, sign
from fl_nodes.client.session import LedgerView, Membership, enrolment
from fl_nodes.journal import Erasure, Turn

GONE_BACK = "the ledger has gone back to before what it showed this node"


def make_good(member: Membership, view: LedgerView, say: Callable[[str], None], *, after_break: bool = False) -> bool:
    """Enrols and files again as need be, and forgets the turns that are gone. Returns whether anything was lost.

    A receipt is only the gateway's word, so a missing update that has no more counts as lost only `after_break`.
    """
    folder = member.folder
    erasures, turn = folder.erasures(), folder.last_turn()
    if turn and not (after_break or turn.outcome):
        turn = replace(turn, receipt=b"")
    if not _losses(view, erasures, turn):
        return False
    view = member.read()  # another command may have filed a request since the first one was made
    if not (losses := _losses(view, erasures, turn)):
        return False
    say(f"{GONE_BACK}: it has lost {' and '.join(losses)}. Tell the auditor")
    if not view.reply.HasField("participant"):
        folder.keep(member.link.enrol(enrolment(folder, folder.require(api.Invite))))
    if turn and _lacks_turn(view, turn):
        folder.forget_turns_after(view.head.last_round - (0 if view.reply.answered else 1))
    for erasure in _unrecorded(view, erasures):
        _file_again(member, erasure, say)
    return True


def _losses(view: LedgerView, erasures: list[Erasure], turn: Turn | None) -> list[str]:
    losses = [f"request {request_id(each.progress.request).hex()}" for each in _unrecorded(view, erasures)]
    if turn and _lacks_turn(view, turn):
        losses.append(f"its turn in round {turn.round}")
    if not view.reply.HasField("participant"):
        losses.append("its enrolment")
    return losses


def _lacks_turn(view: LedgerView, turn: Turn) -> bool:
    """Tells whether the ledger lacks the turn's round, or takes updates for that round again and has none of ours."""
    last = view.rounds[view.head.last_round]
    reopened = turn.round == last.number and last.status == pb.Round.OPEN and bool(turn.receipt or turn.outcome)
    return turn.round > last.number or (reopened and not view.reply.answered)


def _unrecorded(view: LedgerView, erasures: list[Erasure]) -> list[Erasure]:
    recorded = set(view.reply.participant.requests)
    shown = (each for each in erasures if each.progress.filed or each.progress.HasField("outcome"))
    return [each for each in shown if request_id(each.progress.request) not in recorded]


def _file_again(member: Membership, erasure: Erasure, say: Callable[[str], None]) -> None:
    progress = erasure.progress
    try:
        member.link.file(pb.Filing(request=progress.request))
    except Refused:
        if not progress.HasField("mark"):
            raise
        _file_unmarked(member, erasure)
    which = request_id(progress.request)
    if not member.read(request=which).reply.HasField("request"):
        raise Refused("the gateway accepted the request but did not record it")
    say(f"filed again, as request {which.hex()}")


def _file_unmarked(member: Membership, erasure: Erasure) -> None:
    """Files the same request without its watermark, which was made in rounds that the ledger has lost."""
    folder, progress = member.folder, erasure.progress
    lost, request = request_id(progress.request), decode(pb.ErasureRequest, progress.request.body)
    request.ClearField("mark")
    signed = sign(member.key, request)
    member.link.file(pb.Filing(request=signed))
    for listed in folder.lists():
        if listed.request == lost:
            listed.request = request_id(signed)
            folder.keep_list(listed)
    progress.CopyFrom(api.ErasureProgress(request=signed, filed=True, shortfall="the ledger lost its marking rounds"))
    folder.replace_progress(erasure)
