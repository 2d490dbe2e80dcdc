"""Exact retraining: as many ordinary rounds as were retired."""

from chaincode.erasure.method import Method
from fl_core.messages.generated import records_pb2 as pb


class Retrain(Method):
    name, number, title = "retrain", pb.RETRAIN, "exact retraining"
    plain = (
        "The operator went back to the newest model that owed nothing to those contributions, for the federation to "
        "train it again from there."
    )


METHOD = Retrain()
