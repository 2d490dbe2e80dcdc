"""Puts a turn's loss and accuracy into the signed statement, and into words. An absent figure is never made up."""

from fl_core.messages.generated import records_pb2 as pb


def as_signed(loss: float | None, accuracy: float | None) -> pb.Statement:
    """Returns a statement's figures. The ledger cannot hold a loss below zero, so that counts as absent."""
    statement = pb.Statement()
    if loss is None or loss < 0:
        statement.no_loss = True
    else:
        statement.loss_milli = round(min(1000 * loss, 2**32 - 1))
    if accuracy is None:
        statement.no_accuracy = True
    else:
        statement.accuracy_ppm = 10_000 * round(100 * accuracy)  # any finer, and it would give the count away
    return statement


def in_words(loss: float | None, accuracy: float | None) -> list[str]:
    return [
        *([] if loss is None else [f"loss {loss:.3f}"]),
        *([] if accuracy is None else [f"accuracy {accuracy:.1%}"]),
    ]
