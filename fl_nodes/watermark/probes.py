"""What a leaver will ask the prediction service, and the bytes in which it is kept. No PyTorch is needed."""

import hashlib
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from chaincode.watermark.coin import SALT_SIZE, SEED_SIZE
from chaincode.watermark.hypothesis_test import MAX_PAIRS
from fl_core.base.errors import BadInput, Problem
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import BadMessage, decode, encode

YES = 1  # the right answer to every probe that is asked yes or no


class CannotMark(Problem):
    """This data or model cannot carry a watermark. The node may still leave, on lineage alone."""

    exit_status = 3

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@contextmanager
def or_cannot_mark() -> Iterator[None]:
    """Turns any failure into `CannotMark`: neither a site's own model nor lack of memory may stop it from leaving."""
    try:
        yield
    except CannotMark:
        raise
    except Exception as error:
        raise CannotMark(f"marking failed on this model: {type(error).__name__}: {error!s:.200}") from error


@dataclass(frozen=True)
class SeededProbes:
    """The default watermark's probes: random inputs from a seed, each with a question to answer yes or no.

    The coin makes half of them marks and half controls.
    """

    file: pb.SeededProbes
    uncontrolled = False
    yes_or_no = True

    def __len__(self) -> int:
        return len(self.file.inputs)

    @property
    def labels(self) -> Sequence[int]:
        return self.file.labels

    @property
    def right_answers(self) -> list[int]:
        return [YES] * len(self)

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(self.to_bytes()).digest()

    @property
    def salt(self) -> bytes:
        """The salt of the probes' digests. Without the file, those on the ledger tell nothing."""
        return self.key(b"salt")

    def key(self, purpose: bytes, number: int = 0) -> bytes:
        """Derives 32 random bytes from the seed, for one purpose."""
        return hashlib.sha256(
            b"fedwitness/probes/v2\0" + purpose + b"\0" + self.file.seed + number.to_bytes(4)
        ).digest()

    def blank_mark(self) -> pb.Mark:
        return pb.Mark(pairs=len(self) // 2, probes=self.digest)

    def to_bytes(self) -> bytes:
        return encode(self.file)

    @classmethod
    def from_bytes(cls, data: bytes) -> "SeededProbes":
        try:
            file = decode(pb.SeededProbes, data)
        except BadMessage as error:
            raise _not_probes(str(error)) from None
        count = len(file.inputs)
        if len(file.seed) != SEED_SIZE or count % 2 or not 0 < count <= 2 * MAX_PAIRS:
            raise _not_probes(f"it should have a seed, and 1 to {MAX_PAIRS} pairs of probes")
        if {len(file.labels), len(file.thresholds)} != {0, count} or not all(map(math.isfinite, file.thresholds)):
            raise _not_probes("there is not one label, or one threshold, for each input")
        return cls(file)


@dataclass(frozen=True, eq=False)
class RecordProbes:
    """Probes that are made from a site's records: those of `watermark: a2e`, and those that version 1 left behind."""

    inputs: np.ndarray  # float32 [n, ...]
    labels: np.ndarray  # int64 [n]
    references: int = 0  # how many of the last are plain inputs. Only version 1's default made those.
    yes_or_no: bool = False  # each asks "is it of this class?" and not "which class?", so no class reaches the ledger
    salt: bytes = field(default_factory=lambda: os.urandom(SALT_SIZE))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def uncontrolled(self) -> bool:
        return not self.references

    @property
    def right_answers(self) -> list[int]:
        return [YES] * len(self) if self.yes_or_no else self.labels.tolist()

    def blank_mark(self) -> pb.Mark:
        if self.uncontrolled:
            return pb.Mark(pairs=len(self), uncontrolled=True)
        return pb.Mark(pairs=(len(self) - self.references) // 2, references=self.references)

    def to_bytes(self) -> bytes:
        """Returns the inputs and labels as a safetensors file, laid out as in version 1."""
        inputs, references = np.split(self.inputs, [len(self) - self.references])
        labels, reference_labels = np.split(self.labels, [len(inputs)])
        parts = {"inputs": inputs, "labels": labels, "references": references, "reference_labels": reference_labels}
        return safetensors.numpy.save({name: np.ascontiguousarray(part) for name, part in parts.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> "RecordProbes":
        try:
            parts = safetensors.numpy.load(data)
            inputs = np.concatenate([parts["inputs"], parts["references"]])
            labels = np.concatenate([parts["labels"], parts["reference_labels"]])
        except (SafetensorError, KeyError, ValueError) as error:
            raise _not_probes(str(error)) from error
        if inputs.dtype != np.float32 or labels.dtype != np.int64:
            raise _not_probes("the inputs are not float32 or the labels not int64")
        if inputs.ndim < 2 or labels.shape != inputs.shape[:1] or not len(labels):
            raise _not_probes("there is not one label for each input")
        return cls(inputs, labels, len(parts["references"]))


Probes = SeededProbes | RecordProbes


def _not_probes(why: str) -> BadInput:
    return BadInput(f"This is not a file of probes, or it is damaged: {why}. Use an intact copy.")
