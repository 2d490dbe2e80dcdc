"""The one thread that writes to the ledger, so that the gateway's transactions never conflict.

It wakes for an arrival, a new block or a deadline. Only a failure makes it wait for its own sake.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence, Set
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, TypeVar

from fl_core.base.errors import Problem, Unavailable
from fl_core.ledger.contract_api import NotReady, Refused
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from gateway.core.coordinator import Coordinator
from gateway.core.planner import Step

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_BATCH = 1000
# An update that would not seal its round waits this long for others to share its transaction.
LINGER_SECONDS = 0.5
RETRY_SECONDS = 1
BOUNCE_SECONDS = 120


@dataclass(frozen=True)
class Arrival(Generic[T]):
    """Something that a node sent, waiting for its transaction."""

    item: T
    at: float = field(default_factory=time.monotonic)
    committed: Future[None] = field(default_factory=Future)


class Driver:
    """Batches what arrives into transactions, and between them takes the gateway's next step."""

    def __init__(self, coordinator: Coordinator, online: Callable[[], Set[bytes]]) -> None:
        self._coordinator, self._online = coordinator, online
        self._enrolments: list[Arrival[api.EnrolRequest]] = []
        self._statements: list[Arrival[pb.Signed]] = []
        self._filings: list[Arrival[pb.Filing]] = []
        self._wake = threading.Event()
        self._stopping = False
        self._own_trouble = ""
        self._bounced = ("", 0.0)  # why something that a node sent could not be recorded, and until when to say so
        coordinator.mirror.listeners.append(self._wake.set)

    @property
    def trouble(self) -> str:
        """Returns what has kept the gateway from its own last step, or lately from recording for a node."""
        why, until = self._bounced
        paused = self._coordinator.paused and f"training is paused: {self._coordinator.paused}"
        bounced = why if time.monotonic() < until else ""
        return self._own_trouble or bounced or self._coordinator.repairs.trouble or paused

    def enrol(self, request: api.EnrolRequest) -> Future[None]:
        return self._queue(self._enrolments, request)

    def record(self, statement: pb.Signed) -> Future[None]:
        return self._queue(self._statements, statement)

    def file(self, filing: pb.Filing) -> Future[None]:
        return self._queue(self._filings, filing)

    def suspect(self, model: bytes) -> None:
        """Has a model's file checked, and mended if need be."""
        self._coordinator.repairs.suspect(model)
        self._wake.set()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    def run(self) -> None:
        while not self._stopping:
            self._wake.clear()
            try:
                busy = self._work()
                self._own_trouble = ""
            except NotReady:
                busy = True
            except (Problem, OSError) as problem:
                if str(problem) != self._own_trouble:
                    log.warning("held up: %s", problem)
                self._own_trouble = str(problem)
                self._wake.wait(RETRY_SECONDS)
                continue
            if not busy:
                self._wake.wait(self._seconds_to_sleep())

    def _queue(self, queue: list[Arrival[T]], item: T) -> Future[None]:
        arrival = Arrival(item)
        arrival.committed.set_running_or_notify_cancel()  # a node that hangs up does not take it back
        arrival.committed.add_done_callback(self._note_bounce)
        queue.append(arrival)
        self._wake.set()
        return arrival.committed

    def _note_bounce(self, committed: Future[None]) -> None:
        problem = committed.exception()
        if isinstance(problem, Unavailable):
            if not self.trouble:
                log.warning("held up: %s", problem)
            self._bounced = str(problem), time.monotonic() + BOUNCE_SECONDS
        elif problem is None:
            self._bounced = "", 0.0

    def _work(self) -> bool:
        coordinator = self._coordinator
        for arrival in _take(self._filings):
            _settle([arrival], partial(coordinator.file, arrival.item))
        if self._enrolments:
            _commit(_take(self._enrolments), coordinator.enrol)
        if self._statements and (self._oldest_waited() >= LINGER_SECONDS or coordinator.seals(len(self._statements))):
            _commit(_take(self._statements), self._record)
        coordinator.repairs.attend()
        coordinator.delete_expired()  # in case that failed, or was cut short
        was_paused, step = coordinator.paused, coordinator.next_step(self._online())
        if coordinator.paused and not was_paused:
            log.warning("training is paused: %s", coordinator.paused)
        if step is None or (step.function in ("record", "abandon") and self._statements):
            return bool(self._filings or self._enrolments)
        try:
            coordinator.take(step)
        except Refused:
            with coordinator.mirror.reading() as state:
                coordinator.repairs.suspect(state.model)
            if not self._abandon_unreadable_round(step):
                raise
        facts = {"step": step.function, "round": getattr(step.argument, "round", None)}
        log.info("%s: %s", step.function, _subject(step), extra=facts)
        return True

    def _record(self, statements: Sequence[pb.Signed]) -> None:
        if fresh := [signed for signed in statements if not self._coordinator.is_recorded(signed)]:
            self._coordinator.record(fresh)

    def _abandon_unreadable_round(self, step: Step) -> bool:
        """Abandons a round whose files the endorsers cannot read, one more term past its deadline; True if it did."""
        with self._coordinator.mirror.reading() as state:
            round_, term_ms = state.open_round, 1000 * state.federation.rules.round_seconds
        if step.function != "close" or round_ is None or self._coordinator.clock() < round_.deadline_ms + term_ms:
            return False
        self._coordinator.submit("abandon", pb.RoundNumber(round=round_.number))
        return True

    def _oldest_waited(self) -> float:
        return time.monotonic() - self._statements[0].at

    def _seconds_to_sleep(self) -> float | None:
        waits = [max(LINGER_SECONDS - self._oldest_waited(), 0)] if self._statements else []
        with self._coordinator.mirror.reading() as state:
            round_ = state.open_round
        if round_:
            left = (round_.deadline_ms - self._coordinator.clock()) / 1000
            waits.append(left if left > 0 else RETRY_SECONDS)
        if self._coordinator.paused or self._coordinator.repairs.pending:  # neither ends by a block
            waits.append(RETRY_SECONDS)
        return min(waits, default=None)


def _take(queue: list[Arrival[T]]) -> list[Arrival[T]]:
    taken = queue[:MAX_BATCH]
    del queue[: len(taken)]
    return taken


def _commit(batch: Sequence[Arrival[T]], submit: Callable[[Sequence[T]], None]) -> None:
    """Submits a batch as one transaction. If it is refused, each half is tried, so one bad item harms no other."""
    try:
        _settle(batch, partial(submit, [arrival.item for arrival in batch]), pass_on_refusal=len(batch) > 1)
    except Refused:
        _commit(batch[: len(batch) // 2], submit)
        _commit(batch[len(batch) // 2 :], submit)


def _settle(batch: Sequence[Arrival[T]], submit: Callable[[], None], *, pass_on_refusal: bool = False) -> None:
    try:
        submit()
    except (Problem, OSError) as problem:
        if pass_on_refusal and isinstance(problem, Refused):
            raise
        for arrival in batch:
            arrival.committed.set_exception(problem if isinstance(problem, Problem) else Unavailable(str(problem)))
    else:
        for arrival in batch:
            arrival.committed.set_result(None)


def _subject(step: Step) -> str:
    match step.argument:
        case pb.Closing() | pb.RoundNumber():
            return f"round {step.argument.round}"
        case pb.RequestId():
            return f"request {step.argument.request.hex()}"
        case pb.Unlearn():
            return "requests " + ", ".join(request.hex() for request in step.argument.requests)
    return "sealed at the deadline"
