"""Limits what one caller may ask of the gateway. Each limit is far above what an honest node does."""

import math
import time
from collections.abc import Callable, Hashable

from chaincode.state import LedgerState
from fl_core.base.clock import DAY_MS
from fl_core.base.errors import Unavailable
from fl_core.base.transport import QUERY_BYTES
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import decode

OPEN_CALLS = 16
MESSAGE_BYTES = 2 << 20  # of anything but a query
PATIENCE_SECONDS = 120  # for a caller to send, or to take, one message
UNRECORDED_FILES = 3  # of one participant in one round
PARTIAL_REQUESTS_A_DAY = 10
SMALLEST_QUERY = 50  # a query counts as at least this many inputs, since each loads the model


class Busy(Unavailable):
    """The caller is past a limit, and may ask again later."""


class Allowance:
    """A rate limit: `rate` a second for each caller, who may save up to `burst`. For one thread."""

    def __init__(self, what: str, rate: float, burst: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._what, self._rate, self._burst, self._clock = what, rate, burst, clock
        self._full_at: dict[Hashable, float] = {}
        self._tidy_at = 1024

    def spend(self, caller: Hashable, amount: int = 1) -> None:
        now = self._clock()
        full_at = max(self._full_at.get(caller, now), now) + amount / self._rate
        if full_at - now > self._burst / self._rate:
            raise Busy(f"the limit is {self._rate:g} {self._what} a second; try again")
        self._full_at[caller] = full_at
        if len(self._full_at) > self._tidy_at:
            self._full_at = {who: at for who, at in self._full_at.items() if at > now}
            self._tidy_at = 1024 + 2 * len(self._full_at)


def calls() -> Allowance:
    return Allowance("calls from one caller", 100, 500)


def costly_calls() -> Allowance:
    return Allowance("filings and reads of proofs from one participant", 2, 30)


def predictions() -> Allowance:
    """Returns the limit on predictions, which goes by address because a query does not say whose it is."""
    return Allowance("inputs to the prediction service from one address", 200, 10_000)


def message_bytes(definition: pb.Definition) -> int:
    """Returns the size of the longest message that the gateway receives: a query, which holds at least one input."""
    return max(QUERY_BYTES, 4 * math.prod(definition.input_shape)) + (1 << 20)


def check_new_filing(state: LedgerState, filing: pb.Filing, time_ms: int) -> None:
    """Refuses a participant's partial requests past the day's limit, since each rolls the training back."""
    if not filing.HasField("request"):
        return
    asked = decode(pb.ErasureRequest, filing.request.body)
    earlier = (state.requests[which] for which in state.participants[asked.participant].requests)
    if asked.partial and sum(each.recorded_ms > time_ms - DAY_MS for each in earlier) >= PARTIAL_REQUESTS_A_DAY:
        raise Busy(f"the gateway records {PARTIAL_REQUESTS_A_DAY} partial erasures a day for one participant")
