"""Goes back to an earlier model of the current line, once every organisation has agreed.

Nothing is retired or deleted. The later rounds stay on the ledger as a branch, so an erasure still finds their files,
and every request keeps its attempts, its findings and its deadline.
"""

from chaincode.erasure import lineage
from chaincode.erasure.methods import METHODS
from chaincode.rounds import lifecycle
from chaincode.state import LedgerState
from fl_core.base.clock import DAY_MS
from fl_core.ledger.contract_api import Call, Refused
from fl_core.messages.generated import records_pb2 as pb

AGREEMENT_LASTS_MS = 14 * DAY_MS  # or the last organisation could keep the others' agreement for a later day


def rollback(state: LedgerState, call: Call, wanted: pb.Rollback) -> None:
    """Records an organisation's agreement, and goes back if it is the last."""
    if wanted != pb.Rollback(to_round=wanted.to_round):
        raise Refused("all but a rollback's round is the contract's to fill in")
    target = check_target(state, wanted.to_round)
    state.rollback_votes.put(pb.Rollback(to_round=target.number, agreed_ms=call.time_ms), call.caller.organisation)
    names = [organisation.name for organisation in state.federation.charter.organisations]
    if agreed_to(state, call.time_ms).get(target.number) == names:
        for name in names:
            state.rollback_votes.delete(name)
        _go_back(state, call, target)


def agreed_to(state: LedgerState, time_ms: int) -> dict[int, list[str]]:
    """Returns the organisations that want each rollback."""
    wanted: dict[int, list[str]] = {}
    for organisation in state.federation.charter.organisations:
        vote = state.rollback_votes.get(organisation.name)
        if vote and time_ms <= vote.agreed_ms + AGREEMENT_LASTS_MS:
            wanted.setdefault(vote.to_round, []).append(organisation.name)
    return wanted


def check_target(state: LedgerState, number: int) -> pb.Round:
    """Returns the round to go back to, unless that cannot be done now."""
    head, open_round = state.head, state.open_round
    line = lineage.line(state, head.model_round)
    numbers = [round_.number for round_ in line]
    if number not in numbers:
        raise Refused(f"round {number} made no model that the current one, of round {head.model_round}, descends from")
    if number == head.model_round:
        raise Refused(f"the model of round {number} is the current one")
    if request := lineage.retired_under(state, number):
        raise Refused(f"the model of round {number} was retired by erasure request {request.hex()}")
    if head.replay or (open_round and open_round.corrects):
        raise Refused("an erasure is being applied to the model; go back once its files are deleted")
    return line[numbers.index(number)]


def _go_back(state: LedgerState, call: Call, target: pb.Round) -> None:
    head = state.head
    if state.open_round:
        lifecycle.give_up(state, call, state.open_round, pb.Round.ROLLBACK)
    done = pb.Rollback(
        to_round=target.number, from_round=head.model_round, after_round=head.last_round, agreed_ms=call.time_ms
    )
    state.rollbacks.put(done, len(state.rollbacks.all()))
    head.model_round, head.depth, head.rolled_back_after = target.number, target.depth, head.last_round
    for method in METHODS.values():
        method.went_back(state, [], chosen=False)
    state.save_head()
