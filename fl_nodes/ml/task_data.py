"""A site's data as a task reads it: items that stay on disk until they are needed, each known by its subject."""

import math
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
from torch.utils.data import Dataset, IterableDataset

from fl_core.base.errors import BadInput
from fl_nodes import user_code
from fl_nodes.data import SiteData
from fl_nodes.data.examples import fingerprint, not_erased
from fl_nodes.data.formats.tables import id_key
from fl_nodes.ml.task import Task

NO_SUBJECTS = "the task has no subjects(), so no person can be erased from it, only the whole site"


@dataclass(frozen=True, eq=False)
class Items(Dataset):
    """Some of the items of a task's data set. No other item can be reached by number, so erased ones stay unread."""

    task: Task  # the instance that opened the data set
    _source: Any
    _positions: np.ndarray
    _subjects: Sequence[bytes] | None  # a fingerprint for each of the source's items

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, index: int) -> Any:
        return self._source[int(self._positions[index])]

    @property
    def has_subjects(self) -> bool:
        return self._subjects is not None

    def subset(self, indices: Sequence[int] | np.ndarray | slice) -> "Items":
        return replace(self, _positions=self._positions[indices])

    def without(self, erased: Set[bytes]) -> "Items":
        return self.subset(not_erased(self.fingerprints(), erased)) if erased else self

    def fingerprints(self) -> list[bytes]:
        """Returns the hash of each item's subject, so that an erasure covers that subject's later records too."""
        if self._subjects is None:
            raise BadInput(f"{NO_SUBJECTS}. Give it that method, to say whose record each item is.")
        return [self._subjects[position] for position in self._positions]


def open_part(task: Task, path: Path, part: str) -> SiteData | None:
    """Opens the "train" or "validation" part of a site's data, if the site has it."""
    with user_code.blamed(f"opening the {part} data in {path}"):
        dataset = task.dataset(path, part)
    if dataset is None or isinstance(dataset, SiteData):
        return dataset
    return site_data(task, dataset, f"the {part} data in {path}")


def open_training(task: Task, path: Path) -> SiteData:
    records = open_part(task, path, "train")
    if records is None:
        raise BadInput(f"The task's dataset() returned None for the train part of {path}. It should return a data set.")
    return records


def site_data(task: Task, dataset: Any, what: str) -> SiteData:
    """Returns an open data set with its subjects. It reads no item."""
    if isinstance(dataset, IterableDataset) or not all(hasattr(dataset, name) for name in ("__len__", "__getitem__")):
        raise BadInput(
            f"The task gives {what} as {type(dataset).__name__}. It needs a length and items by number, as a "
            "map-style Dataset has, so that erased records can be left out."
        )
    with user_code.blamed(f"listing the subjects of {what}"):
        count, given = len(dataset), task.subjects(dataset)
        names = None if given is None else [_name(each) for each in given]
    if not count:
        raise BadInput(f"The task finds no items in {what}.")
    if names is None:
        return SiteData(Items(task, dataset, np.arange(count), None), "items")
    if len(names) != count:
        raise BadInput(f"The task names {len(names):,} subjects for the {count:,} items of {what}. Give one for each.")
    if "" in names:
        raise BadInput(f"Item {names.index('')} of {what} has no subject, so it could never be erased. Give it one.")
    subjects = [fingerprint(b"subject " + id_key(name).encode(errors="surrogateescape")) for name in names]
    return SiteData(Items(task, dataset, np.arange(count), subjects), "items", names=names, columns={"subject": names})


def _name(subject: Any) -> str:
    """Returns a subject as text, the same whether it came as a tensor, a NumPy value, or pandas's 7.0 for 7."""
    plain = subject.item() if hasattr(subject, "item") else subject
    if plain is None or (isinstance(plain, float) and math.isnan(plain)):
        return ""
    if isinstance(plain, bytes):
        plain = plain.decode(errors="surrogateescape")
    if isinstance(plain, float) and plain.is_integer():
        plain = int(plain)
    return normalize("NFC", str(plain)).strip()
