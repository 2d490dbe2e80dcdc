"""Rapid retraining (Liu et al., 2022). It draws only on models that its base descends from, so it is exact."""

from collections.abc import Sequence
from itertools import takewhile

from chaincode.erasure.lineage import line, retired_under
from chaincode.erasure.method import Draw, Method
from chaincode.state import LedgerState
from fl_core.messages.generated import records_pb2 as pb

STRIDE = 2  # retired rounds for each new one
SNAPSHOTS = 2


class RapidRetrain(Method):
    name, number, title = "rapid_retrain", pb.RAPID_RETRAIN, "rapid retraining (exact)"
    purpose, task = pb.Round.RAPID_RETRAIN, "rapid retraining"
    plain = (
        "The operator went back to the newest model that owed nothing to those contributions, for the federation to "
        "train it again from there, in fewer rounds of a faster method."
    )

    def went_back(self, state: LedgerState, retired: Sequence[pb.Round], chosen: bool) -> None:
        state.head.rapid = chosen

    def shape(self, state: LedgerState, round_: pb.Round, remaining: Sequence[pb.Participant], draw: Draw) -> None:
        head = state.head
        if head.rapid and round_.purpose == pb.Round.RETRAIN:
            round_.purpose, round_.stands_for = self.purpose, min(STRIDE, head.retrain_to - head.depth)
            earlier = line(state, round_.base_round)[-2::-1][:SNAPSHOTS]
            round_.snapshots.extend(r.model for r in takewhile(lambda r: not retired_under(state, r.number), earlier))


METHOD = RapidRetrain()
