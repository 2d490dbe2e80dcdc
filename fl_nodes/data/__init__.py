"""Reads a site's examples from its own files. Each format has a reader in a file of its own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from chaincode.federation_yaml import Settings
from fl_core.base.errors import BadInput
from fl_core.messages.generated.node_pb2 import Setup
from fl_core.messages.generated.records_pb2 import Definition
from fl_nodes.data.examples import Examples, Part
from fl_nodes.data.formats import arrays, csv_text, datasets, folders, media, tables
from fl_nodes.data.formats.idx import write_idx
from fl_nodes.data.reader import BadData, Reading, SiteData, shown

__all__ = ["BadData", "Examples", "Part", "SiteData", "has_test", "is_table", "load", "read", "source_of", "write_idx"]

Format = Literal["arrays", "folder", "table"]

_READERS = {"arrays": arrays.read_arrays, "folder": media.read_folder, "table": tables.read_table}
_FORMATS = "a folder of images, recordings or IDX files, an NPZ file, or a CSV or TSV file"


def read(definition: Definition, setup: Setup, part: Part = "train") -> SiteData:
    """Reads a site's data: at least one example, all of the federation's shape and classes. Else raises BadInput."""
    path = Path(setup.data)
    try:
        if setup.id_column and not is_table(setup, part):
            raise BadInput(
                f"--id-column {setup.id_column} names a table's column, but {setup.dataset or path} is no table. "
                'Give as --data a CSV file with the ids, or take the option back with --id-column "".'
            )
        if setup.dataset:
            return datasets.read_dataset(path, Reading(definition, setup, part))
        format_, path, part = source_of(path, part)
        return _READERS[format_](path, Reading(definition, setup, part))
    except OSError as error:
        raise BadInput(f"Cannot read {error.filename or path}: {error.strerror}.") from None


def load(path: Path, input_shape: Sequence[int], classes: Sequence[str], part: Part = "train") -> Examples:
    """Reads the examples at `path` as `read` does, with every other setting at its default."""
    definition = Settings(input_shape=tuple(input_shape), classes=tuple(classes)).definition()
    return read(definition, Setup(data=str(path)), part).examples


def is_table(setup: Setup, part: Part) -> bool:
    """Returns whether that part of the site's data is a CSV or TSV file."""
    return not setup.dataset and source_of(Path(setup.data), part)[0] == "table"


def has_test(path: Path, dataset: str = "") -> bool:
    if dataset:
        return datasets.has_test(dataset)
    try:
        format_, path, part = source_of(Path(path), "test")
    except BadInput:
        return False
    if part == "train":
        return True
    return arrays.has_part(path, part) if format_ == "arrays" else folders.part_folder(path, part) is not None


def source_of(path: Path, part: Part) -> tuple[Format, Path, Part]:
    """Returns the format, the file or folder that holds a part, and what the part is called in there."""
    if not path.exists():
        raise BadInput(f"There is no {path}. Name this site's data with --data: {_FORMATS}.")
    if not path.is_dir():
        if path.suffix.lower() == ".npz":
            return "arrays", path, part
        if path.suffix.lower() not in csv_text.SUFFIXES:
            raise BadInput(f"{path} is not {_FORMATS}. Name the folder, unpack the archive or save the sheet as CSV.")
        if part != "train":
            raise BadInput(f"{path} has no {part} part. Keep it as train.csv in a folder, beside {part}.csv.")
        return "table", path, part
    if arrays.has_part(path, "train") or arrays.has_part(path, "test"):
        return "arrays", path, part
    files = sorted(each for each in path.glob("[!.]*") if each.suffix.lower() in (".npz", ".csv", ".tsv"))
    named = [each for each in files if each.stem.lower() == part]
    if len(named) == 1:
        return source_of(named[0], "train")
    if folders.has_media(path):
        return "folder", path, part
    if len(files) == 1 and files[0].stem.lower() != "test":
        return source_of(files[0], part)
    if files:
        raise BadInput(f"{path} holds {shown([each.name for each in files])}. Name the one with the {part} data.")
    raise BadInput(f"{path} holds no data that can be read as it is. Give {_FORMATS}; or see --dataset.")
