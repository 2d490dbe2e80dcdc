"""Does the heavy part of closing a round. It is the contract's only contact with stored files."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple, Protocol

from chaincode.crypto.accumulator import accumulate
from chaincode.erasure.methods import method_behind
from fl_core.base.errors import Problem
from fl_core.ledger.contract_api import NotReady, Refused
from fl_core.messages.generated import records_pb2 as pb
from fl_core.store.api import Store
from fl_core.tensors.definition import layout_in, read_definition

# A running simulation holds up its peer's commits, so it waits no longer than this for a result.
PATIENCE_SECONDS = 0.25
# But each call reads all of its round's updates, so in a very large round many short calls would starve the work.
_PATIENCE_SECONDS_PER_INPUT = 0.0002
_LISTING_PATIENCE_SECONDS = 2


class Work(Protocol):
    """Does what the contract needs stored files for. An endorser computes; an auditor may answer from the ledger."""

    def result(self, job: pb.Job) -> pb.Result: ...

    def require_deleted(self, digests: Sequence[bytes], current_model: bytes) -> None: ...

    def stored(self, digests: Sequence[bytes]) -> Sequence[bytes]: ...


def files_of(job: pb.Job) -> list[bytes]:
    """Returns the digests of the updates that a job names."""
    return [digest for entry in job.inputs for digest in (entry.update, entry.stored) if digest]


def compute(store: Store, job: pb.Job, *, publish: bool) -> pb.Result:
    """Computes a job's model and accumulators. The model is stored only if `publish`."""
    made = method_behind(job.purpose).compute(store, layout_in(read_definition(store, job.definition)), job, publish)
    reasons = made.left_out | {entry.update: "no_examples" for entry in job.inputs if not entry.weight}
    left_out = [pb.LeftOut(update=digest, reason=reason.upper()) for digest, reason in sorted(reasons.items())]
    return pb.Result(model=made.model, accumulators=accumulate(made.used) if made.used else [], left_out=left_out)


class _Search(NamedTuple):
    """A listing of the store, in search of some files."""

    digests: frozenset[bytes]
    found: Future[Sequence[bytes]]
    until: float = 0  # when it is too old to go by


class EndorserWork:
    """Computes beside the transaction, from this organisation's own copy of the files."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="aggregation")
        self._lister = ThreadPoolExecutor(1, thread_name_prefix="listing")
        self._search: _Search | None = None
        self._lock = threading.Lock()
        self._latest: tuple[pb.Job, Future[pb.Result]] | None = None

    def result(self, job: pb.Job) -> pb.Result:
        with self._lock:
            if self._latest is None or self._latest[0] != job:
                self._latest = job, self._worker.submit(compute, self._store, job, publish=True)
            future = self._latest[1]
        _await(job, future)
        try:
            return future.result()
        except (Problem, OSError) as problem:
            self._latest = None  # the file may be back by the next call
            raise Refused(f"the model cannot be computed: {problem}") from None

    def require_deleted(self, digests: Sequence[bytes], current_model: bytes) -> None:
        made = [model for model in self._made_from(set(digests)) if model != current_model]
        if kept := self._still_there(frozenset([*digests, *made])):
            raise Refused(f"{len(kept)} of the erased files are still in the store, such as {kept[0].hex()}")

    def stored(self, digests: Sequence[bytes]) -> Sequence[bytes]:
        return sorted(set(digests).intersection(self._store.digests()))

    def _still_there(self, digests: frozenset[bytes]) -> Sequence[bytes]:
        """Lists the store once, beside the transaction.

        A slow listing that finds nothing serves further calls for a minute, since the endorsers finish at different
        times and must all answer the same call.
        """
        with self._lock:
            search, self._search = self._search, None
            is_new = not search or search.digests != digests or time.monotonic() > search.until
            if search is None or is_new:
                search = _Search(digests, self._lister.submit(self.stored, list(digests)))
            if not wait([search.found], _LISTING_PATIENCE_SECONDS).done:
                self._search = search._replace(until=time.monotonic() + 60)
                raise NotReady("the store is still being listed")
            if not is_new and not search.found.exception() and not search.found.result():
                self._search = search
        return search.found.result()

    def _made_from(self, digests: set[bytes]) -> list[bytes]:
        """Returns any model being made from these files by a round that was cut short: no record names it."""
        if (latest := self._latest) is None:
            return []
        job, future = latest
        if digests.isdisjoint([job.base_model, *files_of(job)]):
            return []
        _await(job, future)
        return [] if future.exception() else [future.result().model]


def _await(job: pb.Job, future: Future[pb.Result]) -> None:
    if not wait([future], max(PATIENCE_SECONDS, _PATIENCE_SECONDS_PER_INPUT * len(job.inputs))).done:
        raise NotReady("the model is still being computed")
