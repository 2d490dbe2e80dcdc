"""Names the stages of an erasure request, and how it passes from one to the next.

A stage is not stored. It is the first piece of work that the request's latest attempt still lacks, so a gateway that
declares a request done without unlearning it leaves the stage where it was.
"""

from enum import StrEnum, auto
from typing import NamedTuple

from fl_core.messages.generated import records_pb2 as pb


class Stage(StrEnum):
    """How far the work on a request has got."""

    RECORDED = auto()  # no unlearning has begun
    UNLEARNING = auto()  # a correction is being computed
    DELETING = auto()  # the old models are retired, and their files not yet gone; FedEraser replays them now
    RETRAINING = auto()  # the files are gone, and no model has been named for the test
    RENAMING = auto()  # a later erasure retired the named model before it was tested, so another must be named
    DONE = auto()
    TESTED = auto()


class Transition(NamedTuple):
    """The function of the contract that moves a request on, and every stage that can come next."""

    function: str
    to: set[Stage]


# A request goes back to DELETING if it is retrained after a correction. It skips RETRAINING if it was declared done
# before its deletion, and DONE if it was tested at its deadline.
TRANSITIONS = {
    Stage.RECORDED: Transition("unlearn", {Stage.UNLEARNING, Stage.DELETING}),
    Stage.UNLEARNING: Transition("close", {Stage.DELETING}),
    Stage.DELETING: Transition("record_deletion", {Stage.RETRAINING, Stage.RENAMING, Stage.DONE, Stage.TESTED}),
    Stage.RETRAINING: Transition("declare_done", {Stage.DONE, Stage.TESTED, Stage.DELETING}),
    Stage.RENAMING: Transition("declare_done", {Stage.DONE, Stage.TESTED, Stage.DELETING}),
    Stage.DONE: Transition("file", {Stage.TESTED, Stage.RENAMING, Stage.DELETING}),
    Stage.TESTED: Transition("unlearn", {Stage.DELETING}),
}


def stage_of(request: pb.Request) -> Stage:
    attempt = current_attempt(request)
    if not attempt.applied:
        return Stage.UNLEARNING if attempt.method else Stage.RECORDED
    if not attempt.deleted_ms:
        return Stage.DELETING
    if not attempt.done_ms:
        return Stage.RETRAINING
    if attempt.renaming:
        return Stage.RENAMING
    return Stage.TESTED if current_test(request) else Stage.DONE


def current_attempt(request: pb.Request) -> pb.Attempt:
    """Returns the latest attempt at unlearning, or an empty one if none has begun."""
    return request.attempts[-1] if request.attempts else pb.Attempt()


def current_test(request: pb.Request) -> pb.Test | None:
    """Returns the watermark test, unless an attempt was made after it: a test spends the coin, so it says no more."""
    return request.test if request.HasField("test") and request.test.attempt == len(request.attempts) else None
