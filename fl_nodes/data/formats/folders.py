"""Finding a folder's images or recordings and their labels. No file is opened here but lists of names.

A label comes from a pattern on the name, else from a list beside the folder, else from the first folder
below the top. The order is that of the names, whatever the file system's.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from fl_core.base.errors import BadInput
from fl_nodes.data.examples import Part
from fl_nodes.data.formats import images, sound

SUFFIXES = images.SUFFIXES | sound.SUFFIXES
_PART_FOLDERS = {"train": ("train", "training"), "test": ("test", "testing", "val", "valid", "validation")}
_LITTER = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir", "_background_noise_"})
# Speech Commands keeps every part in one tree, and lists the recordings that are not for training.
_HELD_OUT = ("testing_list.txt", "validation_list.txt")


@dataclass(frozen=True)
class Listed:
    """An image or recording found in a folder, with its label."""

    name: str  # the path below the data folder, with forward slashes
    label: str
    source: str  # what to correct if the label is wrong


def is_media(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in SUFFIXES


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[str]:
    """Yields every file's path below `folder`, but for hidden ones and what operating systems leave behind."""
    real = folder.resolve()
    if real in above:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise BadInput(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from None
    for entry in entries:
        if not _is_litter(entry.name):
            if entry.is_dir():
                yield from (f"{entry.name}/{name}" for name in walk(Path(entry), above | {real}))
            else:
                yield entry.name


def has_media(folder: Path) -> bool:
    return any(map(is_media, walk(folder)))


def part_folder(folder: Path, part: Part) -> Path | None:
    """Returns the folder that holds a part's files. A `train` beside folders that are not parts is a class."""
    holding = {
        each.name.lower(): each
        for each in folder.iterdir()
        if each.is_dir() and not _is_litter(each.name) and has_media(each)
    }
    parts = holding.keys() & {*_PART_FOLDERS["train"], *_PART_FOLDERS["test"]}
    if len(parts) > 1 or len(parts) == len(holding) == 1:
        found = [holding[name] for name in _PART_FOLDERS[part] if name in holding]
        # A competition's test folder has no labels, and its validation folder does.
        return next((each for each in found if _label_list(each)), found[0] if found else None)
    return folder if part == "train" or (folder / _HELD_OUT[0]).is_file() else None


def list_folder(folder: Path, part: Part, pattern: str = "") -> tuple[list[Listed], Counter[str]]:
    """Returns a part's labelled images or recordings, and a count of the other files by suffix."""
    top = part_folder(folder, part)
    if top is None:
        raise BadInput(f"{folder} has no {part} part. Put it in {folder / part}, or name the folder that holds it.")
    names = list(walk(top))
    others = Counter(PurePosixPath(name).suffix.lower() or "no suffix" for name in names if not is_media(name))
    names = [name for name in names if is_media(name)]
    if (top / _HELD_OUT[0]).is_file():
        testing, validation = ({*_lines(top / name)} for name in _HELD_OUT)
        held_out = testing | validation
        names = [name for name in names if (name in testing if part == "test" else name not in held_out)]
    prefix = "" if top == folder else f"{top.name}/"
    if pattern:
        labels = _matched(pattern, names)
        return [Listed(prefix + name, labels[name], str(top / name)) for name in names], others
    if top != folder and (label_list := _label_list(top)):
        return list(_from_list(label_list, prefix, names)), others
    if not any("/" in name for name in names):
        raise BadInput(
            f"The files in {top} have no labels. Put them in a folder for each class, or give --label-pattern, "
            "or give as --data a CSV file that lists them."
        )
    return [
        Listed(prefix + name, name.split("/")[0] if "/" in name else "", str(top / name.split("/")[0]))
        for name in names
    ], others


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def _matched(pattern: str, names: list[str]) -> dict[str, str]:
    try:
        expression = re.compile(pattern)
        if expression.groups != 1:
            raise re.error(f"it has {expression.groups} groups")
    except re.error as error:
        raise BadInput(
            f"--label-pattern takes a regular expression with one group around the label, such as '^([^_]+)_', "
            f"not {pattern!r}: {error}"
        ) from None
    found = {name: expression.search(name if "/" in pattern else name.rpartition("/")[2]) for name in names}
    return {name: (match and match[1]) or "" for name, match in found.items()}


def _label_list(top: Path) -> Path | None:
    """Finds a folder's list of labels: COVIDx's train.txt beside train/, or Tiny ImageNet's val_annotations.txt."""
    places = (top.with_suffix(".txt"), top.with_name(f"{top.name}_split.txt"), top / f"{top.name}_annotations.txt")
    labelled = (
        place
        for place in places
        if place.is_file() and any(is_media(word) for line in _lines(place)[:1] for word in line.split()[:-1])
    )
    return next(labelled, None)


def _from_list(label_list: Path, prefix: str, names: list[str]) -> Iterator[Listed]:
    """Reads a list of labels. On each line, the label is the word after the file's name."""
    counts = Counter(name.rpartition("/")[2] for name in names)
    places = {name.rpartition("/")[2]: name for name in names if counts[name.rpartition("/")[2]] == 1}
    for number, line in enumerate(_lines(label_list), 1):
        words = [*line.split(), ""]
        if line:
            at = next((at for at, word in enumerate(words) if is_media(word)), None)
            if at is None:
                raise BadInput(f"{label_list}, line {number} names no image or recording. Correct or remove it.")
            name = words[at].removeprefix(prefix)
            yield Listed(prefix + places.get(name, name), words[at + 1], f"{label_list}, line {number}")


def _lines(path: Path) -> list[str]:
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    return [line.strip() for line in text.splitlines()]
