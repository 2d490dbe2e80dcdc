"""Opens a data set's training or test part as it is stored, to be copied in shares. No federation is needed."""

import csv
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fl_core.base.errors import BadInput
from fl_nodes.data import BadData, Part, source_of, write_idx
from fl_nodes.data.formats import arrays, folders, tables


@dataclass(frozen=True)
class Stored:
    """Holds a part's labels, and a function that copies some of its records."""

    labels: np.ndarray
    write: Callable[[Path, np.ndarray], None]  # these records, into a new folder


def open_part(source: Path, part: Part, label_column: str, label_pattern: str) -> Stored:
    format_, path, inner = source_of(source, part)
    if format_ == "arrays":
        return _arrays(*arrays.stored(path, inner), part, as_idx=path.is_dir())
    if format_ == "table":
        return _table(path, part, label_column)
    listed, _ = folders.list_folder(path, inner, label_pattern)
    return _files(path, [each.name for each in listed], [each.label for each in listed], part)


def _arrays(inputs: np.ndarray, labels: np.ndarray, part: Part, *, as_idx: bool) -> Stored:
    def write(folder: Path, share: np.ndarray) -> None:
        folder.mkdir(parents=True)
        if as_idx:
            write_idx(folder, inputs[share], labels[share], part)
        else:
            np.savez_compressed(folder / f"{part}.npz", inputs=inputs[share], labels=labels[share])

    return Stored(labels, write)


def _table(path: Path, part: Part, label_column: str) -> Stored:
    sheet = tables.open_table(path, label_column, [])
    faults: list[str] = []
    rows = [cells for _, cells in sheet.aligned(faults.append)]
    if faults:
        raise BadData(faults)
    label_at = sheet.column(label_column)
    labels = [cells[label_at] for cells in rows]
    at = tables.file_column(sheet)
    if at is not None:
        return _files(path.parent, tables.locate(path.parent, [cells[at] for cells in rows]), labels, part)

    def write(folder: Path, share: np.ndarray) -> None:
        folder.mkdir(parents=True)
        with (folder / f"{part}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=sheet.separator).writerows([sheet.header, *(rows[index] for index in share)])

    return Stored(np.array(labels), write)


def _files(source: Path, names: Sequence[str], labels: Sequence[str], part: Part) -> Stored:
    for name, label in zip(names, labels, strict=True):
        if not label or label.startswith(".") or "/" in label:
            raise BadInput(
                f"{source / name} has {f'the label {label!r}, which cannot name a folder' if label else 'no label'}."
            )

    def write(folder: Path, share: np.ndarray) -> None:
        for index in share:
            target = folder / part / labels[index] / Path(names[index]).name
            while target.exists():  # two patients' folders may each hold a 1.png
                target = target.with_name(f"{index}-{target.name}")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / names[index], target)

    return Stored(np.array(labels), write)
