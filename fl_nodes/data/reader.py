"""What every reader shares: the federation's classes, the faults found so far, and the records that result.

A reader goes on past a bad file or row, so that one run names them all. Nothing bad is ever passed over.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import numpy as np
import psutil
import torch

from fl_core.base.errors import BadInput
from fl_core.base.spelling import folded
from fl_core.messages.generated.node_pb2 import Setup
from fl_core.messages.generated.records_pb2 import Definition
from fl_nodes.data.examples import Examples, Part

_FAULTS_SHOWN = 5


class Recognisable(Protocol):
    """Records that an erasure can know again: `Examples` in memory, or the `Items` of a task's data set."""

    def fingerprints(self) -> list[bytes]: ...


Held = TypeVar("Held", bound=Recognisable)


class BadData(BadInput):
    """Every fault found in a site's data, of which the message shows the first few."""

    def __init__(self, faults: Sequence[str], rest: str = "; `fl-node check` lists them all") -> None:
        self.faults = list(faults)
        more = len(faults) - _FAULTS_SHOWN
        super().__init__("\n".join(faults[:_FAULTS_SHOWN]) + (f"\nand {more:,} more{rest}" if more > 0 else ""))


@dataclass(frozen=True)
class SiteData(Generic[Held]):
    """Examples, and what their owner calls each of them. With neither names nor rows, that is its position."""

    examples: Held
    kind: str
    notes: Sequence[str] = ()
    names: Sequence[str] = ()  # a file's path below the data folder, an id, or what a data set calls it
    rows: Sequence[int] = ()  # as a spreadsheet numbers them
    columns: dict[str, list[str]] = field(default_factory=dict)  # a table's other cells, by folded heading
    positions: Sequence[int] = ()  # in the source, where that is not the position here
    folder: Path | None = None  # where the names are files
    contents: Sequence[bytes] = ()  # the files' own fingerprints, where the records are known by an id

    def erased(self, listed: Set[bytes]) -> frozenset[bytes]:
        """Returns the listed fingerprints, and the id of every file that is listed by its contents."""
        ids = self.examples.fingerprints() if self.contents else []
        return frozenset(listed).union(each for each, own in zip(ids, self.contents, strict=True) if own in listed)

    def describe(self, index: int) -> str:
        told = [*([self.names[index]] if self.names else []), *([f"row {self.rows[index]}"] if self.rows else [])]
        return " in ".join(told) or f"position {self.positions[index] if self.positions else index}"


def shown(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def require_memory(size: int, what: object) -> None:
    available = psutil.virtual_memory().available
    if size > available:
        raise BadInput(
            f"{what} would take {size / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB is free. "
            "Use fewer records, or a machine with more memory."
        )


class Reading:
    """One pass over a site's data, which matches labels to classes and gathers faults and notes."""

    def __init__(self, definition: Definition, setup: Setup, part: Part) -> None:
        self.definition, self.setup, self.part = definition, setup, part
        self.shape = tuple(definition.input_shape)
        self.faults: list[str] = []
        self.notes: list[str] = []
        self._skipped: Counter[str] = Counter()
        self._classes = {folded(name): index for index, name in enumerate(definition.classes)}
        self._numbered = all(re.fullmatch("-?[0-9]+", name) for name in self._classes)
        own = dict(self._classes)
        for rename in setup.renames:
            label, _, name = rename.rpartition("=")
            if not label or folded(name) not in own:
                raise BadInput(f"--rename takes LABEL=CLASS, not {rename!r}. The classes are {self._listed()}.")
            self._classes[folded(label)] = own[folded(name)]

    def class_of(self, label: str) -> int | None:
        # Spreadsheets drop leading zeros, and pandas writes a column of whole numbers as 1.0.
        plain = re.sub(r"^0*(-?[0-9]+?)(?:[.,]0+)?$", r"\1", label.strip())
        return self._classes.get(folded(label), self._classes.get(plain))

    def named(self, label: str, where: str, count: int = 1) -> int | None:
        """Returns the class that `label` names. With none, the record is a fault, or is skipped if the user asked."""
        found = self.class_of(label)
        if found is not None:
            return found
        if not label:
            self.faults.append(f"{where} has no label. Give it one of: {self._listed()}.")
        elif self.setup.skip_other_classes:
            self._skipped[label] += count
        else:
            self.faults.append(
                f"{where} has the label {label!r:.60}, which is not one of the federation's classes "
                f"({self._listed()}). Correct it, or see --rename and --skip-other-classes."
            )
        return None

    def stored(self, label: object, where: str, count: int = 1) -> int | None:
        """Returns the class of a label in an array. A number is a position in the list, unless classes are numbers."""
        if isinstance(label, int) or (isinstance(label, float) and label.is_integer()):
            label = int(label)
            if not self._numbered and str(label) not in self._classes and 0 <= label < len(self.definition.classes):
                return label
        return self.named(label.decode(errors="replace") if isinstance(label, bytes) else str(label), where, count)

    def examples(
        self, inputs: np.ndarray, labels: Sequence[int] | np.ndarray, origins: Sequence[bytes] | None = None
    ) -> Examples:
        if self.faults:
            raise BadData(self.faults)
        if self._skipped:
            self.notes.append(f"skipped {self._skipped.total():,} records labelled {shown(sorted(self._skipped))}")
        if not len(labels):
            raise BadInput(f"{self.setup.data} holds no records of the federation's classes ({self._listed()}).")
        return Examples(
            torch.from_numpy(np.require(inputs, requirements=["C", "W"]).reshape(len(labels), *self.shape)),
            torch.from_numpy(np.array(labels, np.int64)),
            self._normalisation(),
            None if origins is None else np.array(origins, dtype=object),
        )

    def allocate(self, count: int, dtype: np.dtype) -> np.ndarray:
        require_memory(count * math.prod(self.shape) * dtype.itemsize, f"The {count:,} records")
        return np.empty((count, *self.shape), dtype)

    def _normalisation(self) -> torch.Tensor | None:
        mean, std = list(self.definition.mean), list(self.definition.std)
        if not mean and not std:
            return None
        both = np.stack(np.broadcast_arrays(mean or [0], std or [1])).astype(np.float32)
        return torch.from_numpy(both).view(2, -1, *[1] * (len(self.shape) - 1))

    def _listed(self) -> str:
        return shown(self.definition.classes)
