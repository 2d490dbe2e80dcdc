"""Works out which rounds stand behind a model, and whether a request covers an update in any of them.

The contract makes every update of a round start from that round's base, so a model's ancestry is one line of rounds,
and the retired rounds that a calibration on that line draws on. It owes something to every update recorded in any of
them, whether or not the rule used it.
"""

from collections.abc import Sequence, Set

from chaincode.state import LedgerState, statement_of
from fl_core.messages.generated import records_pb2 as pb

# In these a site trains as usual, so an update's length is that of one round's training.
ORDINARY = (pb.Round.TRAIN, pb.Round.RETRAIN, pb.Round.REOPENED)


def line(state: LedgerState, model_round: int) -> list[pb.Round]:
    """Returns the rounds behind a model, from the initial one to the model's own."""
    state.rounds.all()
    rounds = [state.rounds[model_round]]
    while rounds[-1].number:
        rounds.append(state.rounds[rounds[-1].base_round])
    return rounds[::-1]


def used_updates(state: LedgerState, round_: pb.Round) -> list[pb.Update]:
    """Returns the updates that made a closed round's model."""
    left_out = {entry.update for entry in round_.left_out}
    updates = state.updates.all(round_.number)
    return [update for update in updates if statement_of(update).update not in left_out] if left_out else updates


def ancestry(rounds: Sequence[pb.Round]) -> set[int]:
    """Returns the numbers of a line's rounds and of the retired rounds that they draw on."""
    return {number for round_ in rounds for number in (round_.number, *round_.draws_on)}


def same_site(state: LedgerState, participant: pb.Participant) -> list[pb.Participant]:
    """Returns a participant with its predecessors and successors, oldest first."""
    site = [participant]
    while site[0].predecessor:
        site.insert(0, state.participants[site[0].predecessor])
    while site[-1].successor:
        site.append(state.participants[site[-1].successor])
    return site


def pseudonyms(request: pb.Request) -> list[bytes]:
    """Returns every participant whose updates a request covers. They are all one site."""
    return [request.participant, *request.also_covers]


def debts(rounds: Sequence[pb.Round], request: pb.Request) -> list[pb.Round]:
    """Returns the rounds of a line that contain an update covered by the request, or draw on a round that does."""
    covered = set(request.rounds)
    return [round_ for round_ in rounds if _owes(round_, covered)]


def holding(rounds: Sequence[pb.Round], request: pb.Request) -> list[pb.Round]:
    """Returns the rounds of a line that contain an update covered by the request."""
    covered = set(request.rounds)
    return [round_ for round_ in rounds if round_.number in covered]


def _owes(round_: pb.Round, covered: Set[int]) -> bool:
    return round_.number in covered or not covered.isdisjoint(round_.draws_on)


def classify(rounds: Sequence[pb.Round], request: pb.Request) -> pb.Lineage:
    """Classifies a line's model as clean, corrected or tainted for a request."""
    if not debts(rounds, request):
        return pb.CLEAN
    # A covered update gives its lengths only in a round that holds a covered update too. So without one, all that
    # is left is the leaver's influence on the lengths of others' updates, which is what FedEraser leaves.
    if not (owed := holding(rounds, request)):
        return pb.CORRECTED
    covers = (cover for round_ in rounds for cover in round_.corrects if cover.participant == request.participant)
    return pb.CORRECTED if any(cover.through >= owed[-1].number for cover in covers) else pb.TAINTED


def owing_models(state: LedgerState, request: pb.Request) -> list[int]:
    """Returns the round of every model, on any line, that descends from an update covered by the request."""
    covered, owing = set(request.rounds), set[int]()
    for round_ in state.rounds.all():
        if round_.status == pb.Round.CLOSED and (_owes(round_, covered) or round_.base_round in owing):
            owing.add(round_.number)
    return sorted(owing)


def retired_under(state: LedgerState, model_round: int) -> bytes:
    erased = state.erased.get(model_round)
    return erased.model if erased else b""


def erased_under(state: LedgerState, file: pb.FileRecord) -> bytes:
    """Returns the id of the request under which a model or update is to be deleted, or nothing."""
    if not file.participant:
        return retired_under(state, file.round)
    erased = state.erased.get(file.round) or pb.Erased()
    return next((one.request for one in erased.updates if one.participant == file.participant), erased.all_updates)
