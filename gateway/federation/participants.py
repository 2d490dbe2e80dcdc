"""Finds the participant that an administrator names, and describes it so that a slip is noticed."""

from chaincode.state import LedgerState
from fl_core.base.clock import stamp
from fl_core.base.errors import BadInput
from fl_core.messages.generated import records_pb2 as pb

_SHORTEST_PREFIX = 8


def participant_named(state: LedgerState, typed: str) -> pb.Participant:
    prefix = typed.strip().lower()
    matches = [each for each in state.participants.all() if each.id.hex().startswith(prefix)]
    if len(prefix) < _SHORTEST_PREFIX or len(matches) != 1:
        raise BadInput(
            f"{prefix!r} does not name one participant; give at least {_SHORTEST_PREFIX} characters of an id "
            "that `fl-org status` lists"
        )
    return matches[0]


def standing(participant: pb.Participant) -> str:
    if participant.successor:
        return f"succeeded by {participant.successor.hex()}"
    if participant.departed:
        return "has left"
    if participant.revoked_ms:
        return f"revoked on {stamp(participant.revoked_ms)}"
    return f"enrolled on {stamp(participant.enrolled_ms)}"


def describe(state: LedgerState, participant: pb.Participant) -> str:
    """Returns a participant's id, its standing, and when it took part."""
    keys = [(number, participant.id) for number in range(1, state.head.last_round + 1)]
    updates = [update for update in state.updates.many(keys) if update]
    sent = f"updates: {len(updates)}, the last on {stamp(updates[-1].recorded_ms)}" if updates else "no updates"
    return f"{participant.id.hex()}: {standing(participant)}; {sent}."


def require_whole_sites(state: LedgerState, what: str) -> None:
    if not state.in_force.erases_whole_sites:
        raise BadInput(
            f"{what} needs version 2 of the rules, and this federation runs version {state.in_force.number}; "
            "its organisations can agree to it with `fl-org upgrade`"
        )
