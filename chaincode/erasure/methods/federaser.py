"""FedEraser (Liu, Ma, Yang, Wang and Liu, 2021): replays the retired rounds in fewer, at their updates' lengths.

Its rounds draw on retired ones, and say so in `draws_on`. What cannot be replayed is retrained in an ordinary round.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

from chaincode.erasure.lineage import ORDINARY, ancestry, holding, line, used_updates
from chaincode.erasure.method import Draw, Method
from chaincode.state import LedgerState, statement_of
from fl_core.messages.generated import records_pb2 as pb
from fl_core.store.api import Store
from fl_core.tensors.layout import Layout

if TYPE_CHECKING:
    from chaincode.aggregation.combine import Aggregate

STRIDE = 2  # retired rounds for each new one
# The same sites and files would most likely fail again.
_FAILURES = (pb.Round.TOO_FEW_UPDATES, pb.Round.FILE_UNAVAILABLE, pb.Round.NO_USABLE_UPDATE)


class FedEraser(Method):
    name, number, title = "federaser", pb.FEDERASER, "FedEraser's replay (approximate)"
    purpose, task = pb.Round.CALIBRATE, "FedEraser's calibration"
    plain = (
        "The operator chose an approximate method: going back to before those contributions and training again "
        "briefly, in steps as long as the others' stored contributions, which the participant had influenced."
    )
    exact = False
    owed = staticmethod(holding)  # further back, it would only draw on the same retired rounds again

    def went_back(self, state: LedgerState, retired: Sequence[pb.Round], chosen: bool) -> None:
        """Adds the retired rounds to the replay, beside any that it still holds."""
        rounds = [*(state.rounds[number] for number in state.head.replay), *retired] if chosen else []
        deepening = [round_ for round_ in rounds if round_.depth > state.rounds[round_.base_round].depth]
        by_depth = {round_.depth: round_.number for round_ in deepening if round_.purpose in ORDINARY}
        state.head.replay[:] = [by_depth[depth] for depth in sorted(by_depth)]

    def shape(self, state: LedgerState, round_: pb.Round, remaining: Sequence[pb.Participant], draw: Draw) -> None:
        replayed = self._rounds_to_replay(state, round_)
        stored = _stored_updates(state, replayed, remaining)  # even with none to replay, as peers compare their reads
        if stored and len(stored) >= min(state.federation.rules.min_updates, len(round_.selected)):
            round_.purpose, round_.stands_for = self.purpose, len(replayed)
            round_.selected[:] = draw(stored)
            round_.stored_in.extend(stored[who] for who in round_.selected)
            drawn = {number for source in set(round_.stored_in) for number in ancestry(line(state, source))}
            round_.draws_on.extend(sorted(drawn - ancestry(line(state, round_.base_round))))

    def add_inputs(self, state: LedgerState, round_: pb.Round, job: pb.Job) -> None:
        """Pairs each input with the stored update that gives it its lengths."""
        stored_in = dict(zip(round_.selected, round_.stored_in, strict=True))
        senders = [statement_of(update).participant for update in state.updates.all(round_.number)]
        stored = state.updates.many([(stored_in[who], who) for who in senders])
        for entry, who, update in zip(job.inputs, senders, stored, strict=True):
            entry.stored = statement_of(update or pb.Update()).update
            entry.clip_norm = state.rounds[stored_in[who]].robustness.clip_norm

    def compute(self, store: Store, layout: Layout, job: pb.Job, publish: bool) -> "Aggregate":
        from chaincode.aggregation.calibrate import Pair, calibrate

        pairs = [Pair(each.update, each.weight, each.stored, each.clip_norm) for each in job.inputs if each.weight]
        bound = job.robustness.clip_norm
        return calibrate(store, layout, job.base_model, pairs, context=job.context, clip_norm=bound, publish=publish)

    def outputs(self, state: LedgerState, attempt: pb.Attempt) -> list[int]:
        return [each.number for each in line(state, state.head.model_round) if each.depth >= state.head.retrain_to]

    def _rounds_to_replay(self, state: LedgerState, round_: pb.Round) -> list[pb.Round]:
        head = state.head
        if not head.replay or round_.purpose != pb.Round.RETRAIN or not self.suits_rule(round_.aggregation):
            return []
        before = state.rounds[round_.number - 1]
        if before.purpose == self.purpose and before.abandoned in _FAILURES:
            return []
        by_depth = {each.depth: each for each in state.rounds.many([(number,) for number in head.replay]) if each}
        depths = range(head.depth + 1, head.depth + STRIDE + 1)
        return [by_depth[depth] for depth in takewhile(by_depth.__contains__, depths)]


def _stored_updates(state: LedgerState, rounds: list[pb.Round], sites: Sequence[pb.Participant]) -> dict[bytes, int]:
    """Finds, for each site, the first of the rounds with a used update of its that no request covers."""
    covered_through = {each.id: state.requests[each.requests[-1]].through if each.requests else 0 for each in sites}
    found: dict[bytes, int] = {}
    for round_ in rounds:
        for who in (statement_of(update).participant for update in used_updates(state, round_)):
            if who in covered_through and round_.number > covered_through[who]:
                found.setdefault(who, round_.number)
    return found


METHOD = FedEraser()
