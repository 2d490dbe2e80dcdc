"""Makes one pass over a round's files, on all cores.

The model is cut into stripes small enough to stay in a core's cache. A thread takes a stripe through every update in
order, reading, hashing and combining it, and hands each update on to the next stripe's thread. So each file is hashed
from start to end and each weight is summed in digest order, however it is cut.
"""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from queue import SimpleQueue
from typing import NamedTuple, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from chaincode.aggregation.engine import norms
from chaincode.aggregation.engine.step import Rows, Step, shrink, take_step
from chaincode.aggregation.engine.verified_reader import Reader, Source
from fl_core.store.api import Store
from fl_core.tensors.layout import Layout, TensorSpec
from fl_core.tensors.tensor_file import (
    DTYPES,
    FLOAT_DTYPES,
    SALT_SIZE,
    MalformedTensors,
    decode,
    file_format,
    update_layout,
)

MALFORMED = "malformed"
NOT_FINITE = "not_finite"

# In weights. A shorter stripe is not worth a thread, and a longer one falls out of the cache.
MIN_STRIPE = 1 << 15
MAX_STRIPE = 1 << 18
# In values of all updates together, for a rule that needs them side by side.
MAX_TABLE = 1 << 21

T = TypeVar("T")


class Term(NamedTuple):
    """Names an update to be summed, with its weight and the factor that clips it."""

    digest: bytes
    weight: float = 1.0
    clip_factor: float = 1.0


@dataclass(frozen=True)
class Draft:
    """Holds a model that lacks its salt. It is worthless if any update was NOT_FINITE, since part of that may be in."""

    layout: Layout
    file: memoryview
    base_salt: bytes
    salts: list[bytes]  # of the updates that were not malformed, in order
    faults: dict[bytes, str]

    def salted(self, salt: bytes) -> memoryview:
        header = file_format(self.layout).header(salt)
        self.file[: len(header)] = header
        return self.file


@dataclass(frozen=True)
class Survey:
    """Holds the measurements of a round's updates, and the faults of those that cannot be used."""

    salts: dict[bytes, bytes]  # by the digests of the usable updates, in order
    sums: np.ndarray  # of `norms.squares` or `norms.products`, for the same updates
    faults: dict[bytes, str]


@dataclass(frozen=True)
class _Update:
    """Holds an update whose file is open."""

    term: Term
    salt: bytes
    source: Source


@dataclass(frozen=True)
class _Piece:
    """Locates the part of one tensor that lies in a stripe."""

    spec: TensorSpec
    in_tensor: slice  # flattened
    in_stripe: slice


@dataclass(frozen=True)
class _Stripe:
    """Describes a run of the model's weights, all of one type, that one thread works on."""

    dtype: np.dtype  # in an update
    length: int
    pieces: list[_Piece]


_Queue = SimpleQueue[_Update | None]  # None ends it


def sweep(
    store: Store,
    layout: Layout,
    base: bytes,
    terms: Sequence[Term],
    rule: Step,
    *,
    side_by_side: bool = False,
    parameters_only: bool = False,
) -> Draft:
    """Returns the base, moved by the step that `rule` makes of each stripe of the updates."""
    base_salt, file = _copy_of(store, layout, base)
    tensors, faults = decode(file, layout).tensors, dict[bytes, str]()

    def combine(stripe: _Stripe, rows: Rows) -> None:
        step = rule(rows, stripe.length)
        for piece in stripe.pieces:
            if piece.spec.role == "parameter" or not parameters_only:
                take_step(tensors[piece.spec.name].reshape(-1)[piece.in_tensor], step[piece.in_stripe], piece.spec)

    with Reader(store, update_layout(layout)) as reader:
        updates = list(_well_formed(reader, terms, faults))
        stripes = list(_stripes(layout, len(updates) if side_by_side else 1))
        for _ in _through(stripes, updates, combine, faults):
            pass
    return Draft(layout, file, base_salt, [update.salt for update in updates], faults)


def survey(store: Store, layout: Layout, digests: Iterable[bytes], *, pairs: bool) -> Survey:
    """Measures each update's squared norm, or with `pairs` the dot product of every pair."""
    faults: dict[bytes, str] = {}
    measure = norms.products if pairs else norms.squares
    # The stripes already keep every core busy.
    with threadpool_limits(1, "blas"), Reader(store, update_layout(layout)) as reader:
        updates = list(_well_formed(reader, map(Term, digests), faults))
        stripes = list(_stripes(layout, len(updates) if pairs else 1, norms.BLOCK))
        sums = np.zeros((len(updates), len(updates)) if pairs else len(updates))
        for blocks in _through(stripes, updates, partial(_without_counters, measure), faults):
            with np.errstate(all="ignore"):
                for block in blocks:
                    sums += block
    usable = [place for place, update in enumerate(updates) if update.term.digest not in faults]
    salts = {updates[place].term.digest: updates[place].salt for place in usable}
    return Survey(salts, sums[np.ix_(*[usable] * sums.ndim)], faults)


def _without_counters(measure: Step, stripe: _Stripe, rows: Rows) -> np.ndarray:
    """Measures a stripe with its counts of batches zeroed: a site's size would outweigh all that it learnt."""
    counters = [
        piece.in_stripe
        for piece in stripe.pieces
        if piece.spec.role != "parameter" and piece.spec.dtype not in FLOAT_DTYPES and not piece.spec.shape
    ]

    def fill(buffers: Iterable[np.ndarray]) -> Iterator[tuple[float, np.ndarray]]:
        for weight, values in rows.fill(buffers):
            for counter in counters:
                values[counter] = 0
            yield weight, values

    return measure(Rows(rows.count, rows.length, rows.dtype, fill), rows.length)


def _copy_of(store: Store, layout: Layout, model: bytes) -> tuple[bytes, memoryview]:
    with Reader(store, layout) as reader:
        salt, source = reader.open(model)
        header = reader.format.header(bytes(SALT_SIZE))
        file = np.empty(len(header) + reader.format.data_size, np.uint8).data
        file[: len(header)] = header
        source.read_into(file[len(header) :])
    return salt, file


def _well_formed(reader: Reader, terms: Iterable[Term], faults: dict[bytes, str]) -> Iterator[_Update]:
    for term in terms:
        try:
            yield _Update(term, *reader.open(term.digest))
        except MalformedTensors:
            faults[term.digest] = MALFORMED


def _stripes(layout: Layout, rows_held: int, multiple: int = 1) -> Iterator[_Stripe]:
    """Cuts each run of tensors of one type, in an update's order, into stripes of equal length."""
    in_model = {spec.name: spec for spec in layout}
    longest = min(MAX_STRIPE, max(norms.BLOCK, MAX_TABLE // max(rows_held, 1)))
    for dtype, run in groupby(file_format(update_layout(layout)).specs, key=lambda spec: spec.dtype):
        specs = [in_model[spec.name] for spec in run]
        total = sum(math.prod(spec.shape) for spec in specs)
        busy = max(1, min(_cores(), total // MIN_STRIPE))
        count = busy * max(1, math.ceil(total / longest / busy))  # or all but one core might wait for the last
        length = math.ceil(total / count / multiple) * multiple
        pieces, filled = [], 0
        for spec in specs:
            done = 0
            while size := min(math.prod(spec.shape) - done, length - filled):
                pieces.append(_Piece(spec, slice(done, done + size), slice(filled, filled + size)))
                done, filled = done + size, filled + size
                if filled == length:
                    yield _Stripe(DTYPES[dtype], filled, pieces)
                    pieces, filled = [], 0
        if filled:
            yield _Stripe(DTYPES[dtype], filled, pieces)


def _through(
    stripes: Sequence[_Stripe], updates: Sequence[_Update], work: Callable[[_Stripe, Rows], T], faults: dict[bytes, str]
) -> Iterator[T]:
    """Yields `work`'s result for each stripe, in order. `work` must read all its rows, so that every file is hashed."""

    def run(stripe: _Stripe, inbox: _Queue, outbox: _Queue) -> T:
        with np.errstate(all="ignore"):  # overflow is expected, and saturates
            return work(stripe, Rows(len(updates), stripe.length, stripe.dtype, partial(_fill, inbox, outbox, faults)))

    def start(stripe: _Stripe, inbox: _Queue, outbox: _Queue) -> Future[T]:
        future = pool.submit(run, stripe, inbox, outbox)
        future.add_done_callback(lambda _: outbox.put(None))  # also if it fails or is cancelled
        return future

    queues = [_Queue() for _ in range(len(stripes) + 1)]
    for update in updates:
        queues[0].put(update)
    with ThreadPoolExecutor(_cores()) as pool:
        try:
            # The pool starts these in order, so a stripe never waits for one that has no thread.
            running = deque(map(start, stripes, queues, queues[1:]))
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def _fill(
    inbox: _Queue, outbox: _Queue, faults: dict[bytes, str], buffers: Iterable[np.ndarray]
) -> Iterator[tuple[float, np.ndarray]]:
    for values, update in zip(buffers, iter(inbox.get, None), strict=False):
        update.source.read_into(values.view(np.uint8).data)
        # Handed on even if it is not finite: that is a reason only once the whole file matches its digest.
        outbox.put(update)
        if not np.isfinite(values).all():
            faults[update.term.digest] = NOT_FINITE
            values[:] = 0
        if update.term.clip_factor < 1:
            shrink(values, update.term.clip_factor)
        yield update.term.weight, values


def _cores() -> int:
    return os.cpu_count() or 1
