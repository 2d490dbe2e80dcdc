"""Subtraction: takes each covered update out of the model, at the share that it had in its round."""

from chaincode.erasure.method import Correction, Shares
from fl_core.messages.generated import records_pb2 as pb


class Subtract(Correction):
    name, number, title = "subtract", pb.SUBTRACT, "subtraction (approximate)"
    purpose, task = pb.Round.SUBTRACT, "unlearning by subtraction"
    plain = "The operator chose an approximate method: subtracting the participant's stored contributions."

    def changes(self, covered: Shares, others: Shares) -> Shares:
        return {who: -share for who, share in covered.items()}


METHOD = Subtract()
