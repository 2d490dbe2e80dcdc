"""What a leaver will ask the prediction service. No PyTorch is needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from fl_core.base.errors import BadInput, Problem
from fl_core.messages.generated.records_pb2 import Mark


class CannotMark(Problem):
    """This data or model cannot carry a watermark. The node may still leave, on lineage alone."""

    exit_status = 3

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@contextmanager
def or_cannot_mark() -> Iterator[None]:
    """A site's own model may fail in any way, and memory may run out. Neither may stop it from leaving."""
    try:
        yield
    except CannotMark:
        raise
    except Exception as error:
        raise CannotMark(f"marking failed on this model: {type(error).__name__}: {error!s:.200}") from error


@dataclass(frozen=True, eq=False)
class Probes:
    inputs: np.ndarray  # float32 [2n, ...]; the coin makes n of them marks and n controls
    labels: np.ndarray  # int64 [2n]
    references: np.ndarray  # float32 [r, ...]: plain inputs, which any sound model gets right
    reference_labels: np.ndarray  # int64 [r]

    @classmethod
    def all_marks(cls, inputs: np.ndarray, labels: np.ndarray) -> "Probes":
        """With no controls, and so no use for references."""
        return cls(inputs, labels, inputs[:0], labels[:0])

    @property
    def uncontrolled(self) -> bool:
        return not len(self.references)

    def blank_mark(self) -> Mark:
        pairs = len(self.labels) if self.uncontrolled else len(self.labels) // 2
        return Mark(pairs=pairs, references=len(self.references), uncontrolled=self.uncontrolled)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Probes) and self.to_bytes() == other.to_bytes()

    def to_bytes(self) -> bytes:
        """A safetensors file. The same probes always give the same bytes."""
        return safetensors.numpy.save({name: np.ascontiguousarray(part) for name, part in vars(self).items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Probes":
        try:
            parts = safetensors.numpy.load(data)
        except (SafetensorError, KeyError) as error:  # KeyError: a tensor type that NumPy lacks
            raise _not_probes(str(error)) from error
        if parts.keys() != {field.name for field in fields(cls)}:
            raise _not_probes("it holds other tensors")
        probes = cls(**parts)
        for inputs, labels in ((probes.inputs, probes.labels), (probes.references, probes.reference_labels)):
            if inputs.dtype != np.float32 or labels.dtype != np.int64:
                raise _not_probes("the inputs are not float32 or the labels not int64")
            if inputs.ndim < 2 or labels.shape != inputs.shape[:1] or not len(probes.labels):
                raise _not_probes("there is not one label for each input")
        odd = len(probes.labels) % 2 and not probes.uncontrolled
        if odd or probes.inputs.shape[1:] != probes.references.shape[1:]:
            raise _not_probes("the probes are odd in number or differ in shape from the references")
        return probes


def _not_probes(why: str) -> BadInput:
    return BadInput(f"This is not a file of probes, or it is damaged: {why}. Use an intact copy.")
