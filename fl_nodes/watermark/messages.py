"""Puts probes into the messages that carry them, and takes them out: the journal's, a query, an auditor's file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from chaincode.watermark.coin import SALT_SIZE
from fl_core.base.errors import BadInput
from fl_core.base.transport import QUERY_BYTES
from fl_core.messages import predictions
from fl_core.messages.generated import node_pb2 as api
from fl_nodes.watermark.probes import Probes, RecordProbes, SeededProbes

_SEEDED_PER_QUERY = 50  # so that a large model answers each well within a call's time


def keep(progress: api.ErasureProgress, probes: Probes) -> None:
    """Writes probes into an erasure's progress."""
    progress.probes, progress.salt = probes.to_bytes(), probes.salt
    progress.seeded, progress.yes_or_no = isinstance(probes, SeededProbes), probes.yes_or_no


def kept_in(progress: api.ErasureProgress) -> Probes:
    """Reads the probes of an erasure that has made some."""
    if progress.seeded:
        return SeededProbes.from_bytes(progress.probes)
    return replace(RecordProbes.from_bytes(progress.probes), salt=progress.salt, yes_or_no=progress.yes_or_no)


def queries(probes: Probes, model: bytes) -> Iterator[api.Query]:
    """Yields the queries that put all the probes to a model, in order."""
    if isinstance(probes, SeededProbes):
        for first in range(0, len(probes), _SEEDED_PER_QUERY):
            count = min(_SEEDED_PER_QUERY, len(probes) - first)
            yield api.Query(model=model, seeded=probes.to_bytes(), first=first, count=count)
        return
    size = min(predictions.MAX_INPUTS, max(1, QUERY_BYTES // probes.inputs[0].nbytes))
    for first in range(0, len(probes), size):
        rows = slice(first, first + size)
        labels = probes.labels[rows].tolist() if probes.yes_or_no else []
        yield api.Query(model=model, salt=probes.salt, inputs=predictions.pack(probes.inputs[rows]), labels=labels)


def exported(probes: Probes, request: bytes) -> api.ProbeFile:
    """Returns the probes as a file for an auditor."""
    if isinstance(probes, SeededProbes):
        return api.ProbeFile(format=predictions.YES_OR_NO_FORMAT, request=request, seeded=probes.to_bytes())
    return api.ProbeFile(
        format=predictions.YES_OR_NO_FORMAT if probes.yes_or_no else predictions.PROBES_FORMAT,
        request=request,
        salt=probes.salt,
        inputs=predictions.pack(probes.inputs),
        labels=probes.labels.tolist() if probes.yes_or_no else [],
    )


def probes_in(message: api.Query | api.ProbeFile, shape: Sequence[int]) -> Probes:
    """Reads the probes that someone else has sent, for a model whose inputs have this shape."""
    if message.seeded:
        return SeededProbes.from_bytes(message.seeded)
    count = len(message.inputs)
    if len(message.salt) != SALT_SIZE or len(message.labels) not in (0, count):
        raise BadInput(f"probes come with a {SALT_SIZE}-byte salt, and with one label each or none")
    labels = np.array(message.labels or [0] * count, np.int64)
    inputs = predictions.unpack(message.inputs, shape)
    return RecordProbes(inputs, labels, yes_or_no=bool(message.labels), salt=message.salt)
