"""Scaling: shrinks each covered update's share, and grows the others' in its round in proportion to fill the gap."""

from fractions import Fraction

from chaincode.erasure.method import Correction, Shares
from fl_core.messages.generated import records_pb2 as pb

SHRINK_TO = Fraction(1, 64)


class Scale(Correction):
    name, number, title = "scale", pb.SCALE, "scaling (approximate)"
    purpose, task = pb.Round.SCALE, "unlearning by scaling"
    plain = (
        "The operator chose an approximate method: shrinking the participant's contributions and enlarging the others'."
    )

    def changes(self, covered: Shares, others: Shares) -> Shares:
        taken = {who: (SHRINK_TO - 1) * share for who, share in covered.items()}
        gap, rest = -sum(taken.values()), sum(others.values())
        return taken | {who: share * gap / rest for who, share in others.items()}


METHOD = Scale()
