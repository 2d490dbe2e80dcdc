"""One pass over a round's files, on all cores.

The model is cut into stripes small enough to stay in a core's cache. A thread takes a stripe through every
update in order, reading, hashing and combining it, and hands each update on to the next stripe's thread.
So each file is hashed from start to end and each weight is summed in digest order, however it is cut.
"""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby, pairwise
from queue import SimpleQueue

import numpy as np

from chaincode.aggregation.reading import Reader, Source
from chaincode.aggregation.rules import Rows, Rule, take_step
from wire.layout import Layout, TensorSpec
from wire.store import Store
from wire.tensors import DTYPES, SALT_SIZE, MalformedTensors, decode, file_format, update_layout

MALFORMED = "malformed"
NOT_FINITE = "not_finite"

# In weights. A shorter stripe is not worth a thread, and a longer one falls out of the cache.
MIN_STRIPE = 1 << 15
MAX_STRIPE = 1 << 18


@dataclass(frozen=True)
class Draft:
    """A model that lacks its salt. Worthless if any update was NOT_FINITE, since part of it may be in."""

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
class _Update:
    digest: bytes
    weight: float
    source: Source


@dataclass(frozen=True)
class _Piece:
    spec: TensorSpec
    values: np.ndarray  # part of the draft's tensor, flattened
    start: int  # its place in the stripe


@dataclass(frozen=True)
class _Stripe:
    dtype: np.dtype  # in an update
    length: int
    pieces: list[_Piece]


_Queue = SimpleQueue[_Update | None]  # None ends it


def sweep(
    store: Store,
    layout: Layout,
    base: bytes,
    terms: Sequence[tuple[bytes, float]],
    rule: Rule,
    *,
    parameters_only: bool = False,
) -> Draft:
    base_salt, file = _copy_of(store, layout, base)
    draft = Draft(layout, file, base_salt, [], {})
    cores = os.cpu_count() or 1
    with Reader(store, update_layout(layout)) as reader, ThreadPoolExecutor(cores) as pool:
        stripes = list(_stripes(reader.format.specs, draft, cores, parameters_only))
        queues = [_Queue() for _ in range(len(stripes) + 1)]
        for update in _well_formed(reader, terms, draft):
            queues[0].put(update)
        queues[0].put(None)
        # The pool starts these in order, so a stripe never waits for one that has no thread.
        running = [
            pool.submit(_combine, stripe, inbox, outbox, rule, draft.faults)
            for stripe, (inbox, outbox) in zip(stripes, pairwise(queues), strict=True)
        ]
        try:
            for stripe in running:
                stripe.result()
        finally:
            pool.shutdown(cancel_futures=True)
    return draft


def _copy_of(store: Store, layout: Layout, model: bytes) -> tuple[bytes, memoryview]:
    with Reader(store, layout) as reader:
        salt, source = reader.open(model)
        header = reader.format.header(bytes(SALT_SIZE))
        file = np.empty(len(header) + reader.format.data_size, np.uint8).data
        file[: len(header)] = header
        source.read_into(file[len(header) :])
    return salt, file


def _well_formed(reader: Reader, terms: Iterable[tuple[bytes, float]], draft: Draft) -> Iterator[_Update]:
    for digest, weight in terms:
        try:
            salt, source = reader.open(digest)
        except MalformedTensors:
            draft.faults[digest] = MALFORMED
        else:
            draft.salts.append(salt)
            yield _Update(digest, weight, source)


def _stripes(in_update: list[TensorSpec], draft: Draft, cores: int, parameters_only: bool) -> Iterator[_Stripe]:
    """Cuts each run of tensors of one type, in an update's order, into stripes of equal length."""
    tensors = decode(draft.file, draft.layout).tensors
    in_model = {spec.name: spec for spec in draft.layout}
    for dtype, run in groupby(in_update, key=lambda spec: spec.dtype):
        specs = [in_model[spec.name] for spec in run]
        total = sum(math.prod(spec.shape) for spec in specs)
        count = max(1, min(cores, total // MIN_STRIPE), math.ceil(total / MAX_STRIPE))
        length = math.ceil(total / count)
        pieces, filled = [], 0
        for spec in specs:
            rest = tensors[spec.name].reshape(-1)
            while rest.size:
                values, rest = rest[: length - filled], rest[length - filled :]
                if spec.role == "parameter" or not parameters_only:
                    pieces.append(_Piece(spec, values, filled))
                filled += values.size
                if filled == length:
                    yield _Stripe(DTYPES[dtype], filled, pieces)
                    pieces, filled = [], 0
        if filled:
            yield _Stripe(DTYPES[dtype], filled, pieces)


def _combine(stripe: _Stripe, inbox: _Queue, outbox: _Queue, rule: Rule, faults: dict[bytes, str]) -> None:
    rows = _rows(stripe, inbox, outbox, faults)
    with np.errstate(all="ignore"):  # overflow is expected, and saturates
        try:
            step = rule(rows, stripe.length)
            for _ in rows:  # every file is hashed, whatever the rule chose to read
                pass
        finally:
            outbox.put(None)
        for piece in stripe.pieces:
            take_step(piece.values, step[piece.start : piece.start + piece.values.size], piece.spec)


def _rows(stripe: _Stripe, inbox: _Queue, outbox: _Queue, faults: dict[bytes, str]) -> Rows:
    values = np.empty(stripe.length, stripe.dtype)
    buffer = values.view(np.uint8).data
    while update := inbox.get():
        update.source.read_into(buffer)
        # Handed on even if it is not finite: that is a reason only once the whole file matches its digest.
        outbox.put(update)
        if np.isfinite(values).all():
            yield update.weight, values
        else:
            faults[update.digest] = NOT_FINITE
