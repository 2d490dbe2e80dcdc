"""The list of records for a partial erasure, one on each line, named as their owner would name them.

A line that names nothing, or could name two different things, stops the request. Only remarks after #, a header
and the titles above it are passed over.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from unicodedata import normalize

from fl_core.base.errors import BadInput
from fl_core.base.spelling import folded
from fl_nodes.data import BadData, SiteData
from fl_nodes.data.formats import csv_text
from fl_nodes.data.formats.tables import id_key
from fl_nodes.data.reader import shown

_ROW_HEADINGS = frozenset({"row", "rows", "row number"})
_POSITION_HEADINGS = frozenset({"position", "positions", "index", "record", "records"})
_NAME_HEADINGS = frozenset({"file", "files", "filename", "file name", "path", "image", "recording", "name", "id"})

Finder = Callable[[str], Sequence[int]]  # from a line to indices into the records; raises LookupError with the reason


def read_list(path: Path, records: SiteData, id_column: str = "") -> list[int]:
    """Returns the sorted indices into `records` that the list names."""
    text = csv_text.text_of(path)
    finders = _finders(records)
    sheet = csv_text.find_header(path, text, finders.keys())
    faults: list[str] = []
    if sheet:
        heading = _key_heading(sheet, finders, folded(id_column))
        find, at = finders[heading], sheet.column(heading)
        above = [line for line in _lines(text) if line[0] < sheet.start and _names_something(line[1], find)]
        faults += [f"{path}, line {number}: {cell!r} is above the header. Move it down." for number, cell in above]
        entries = [(number, cells[at]) for number, cells in sheet.aligned(faults.append)]
    else:
        find, entries = _plain_finder(records), _lines(text)
    listed: set[int] = set()
    for number, cell in entries:
        try:
            listed.update(find(cell))
        except LookupError as error:
            encoding = " Save the list as UTF-8." if "\ufffd" in cell else ""
            faults.append(f"{path}, line {number}: {cell!r:.200} {error.args[0]}.{encoding}")
    if faults:
        raise BadData(faults, rest="")
    if not listed:
        raise BadInput(f"{path} lists no records; give one on each line")
    return sorted(listed)


def _lines(text: str) -> list[tuple[int, str]]:
    cells = [csv_text.cleaned(line.strip().rstrip(csv_text.SEPARATORS + " ")) for line in text.split("\n")]
    unquoted = [re.sub(r'^"(.*)"$', r"\1", cell).strip() for cell in cells]
    return [(number, cell) for number, cell in enumerate(unquoted, 1) if cell and not csv_text.is_remark(cell)]


def _names_something(cell: str, find: Finder) -> bool:
    try:
        return bool(find(cell))
    except LookupError:
        return False


def _finders(records: SiteData) -> dict[str, Finder]:
    """Returns a way to find records for each heading that a list may have. A table's own columns come first."""
    finders: dict[str, Finder] = {}
    if records.names and (records.folder or not records.rows):
        finders |= dict.fromkeys(_NAME_HEADINGS, _by_name(records))
    if records.rows:
        finders |= dict.fromkeys(_ROW_HEADINGS, _by_row(records))
    elif not records.folder and not records.columns:  # a subject's number must never be taken for a position
        finders |= dict.fromkeys(_POSITION_HEADINGS, _by_position(records))
    return finders | {heading: _by_cell(heading, cells) for heading, cells in records.columns.items()}


def _key_heading(sheet: csv_text.Sheet, finders: dict[str, Finder], id_heading: str) -> str:
    usable = [heading for heading in map(folded, sheet.header) if heading in finders]
    if id_heading in usable:
        return id_heading
    if len(usable) > 1:
        raise BadInput(f"{sheet.path} could name records by {shown(usable)}. Keep only the column that is meant.")
    return usable[0]


def _plain_finder(records: SiteData) -> Finder:
    if not records.rows:
        return _by_name(records) if records.names else _by_position(records)
    by_name, by_row = _by_name(records), _by_row(records)

    def find(cell: str) -> Sequence[int]:
        if re.match(r"row\s", cell, re.IGNORECASE):
            return by_row(cell)
        if records.names and not cell.isdecimal():
            return by_name(cell)
        raise LookupError(
            "could be a row, an id or something else. Put a header above it: `row` for the row numbers that a "
            f"spreadsheet shows, or the name of a column ({shown(list(records.columns)) or 'there is no other'})"
        )

    return find


def _index(keys: Iterable[Iterable[str]]) -> dict[str, list[int]]:
    found = defaultdict(list)
    for index, each in enumerate(keys):
        for key in dict.fromkeys(each):
            found[key].append(index)
    return dict(found)


def _by_number(numbers: Sequence[int], word: str, advice: str) -> Finder:
    indices = {number: index for index, number in enumerate(numbers)}

    def find(cell: str) -> Sequence[int]:
        match = re.fullmatch(rf"(?:{word}\s+)?([0-9]{{1,12}})(?:[.,]00?)?", cell, re.IGNORECASE)
        if not match or int(match[1]) not in indices:
            raise LookupError(
                f"is no record's {word}. Give one from {numbers[0]} to {numbers[-1]} a line, {advice}; "
                f"a header, if there is one, must be `{word}`"
            )
        return [indices[int(match[1])]]

    return find


def _by_row(records: SiteData) -> Finder:
    return _by_number(records.rows, "row", "as a spreadsheet numbers the data file's rows")


def _by_position(records: SiteData) -> Finder:
    return _by_number(records.positions or range(len(records.examples)), "position", "counted from 0")


def _by_cell(heading: str, cells: Sequence[str]) -> Finder:
    indices = _index([id_key(cell)] if cell else [] for cell in cells)

    def find(cell: str) -> Sequence[int]:
        found = indices.get(id_key(cell))
        if not found:
            raise LookupError(f"is no record's {heading}. A record must stay in the data until its request is made")
        exact = [index for index in found if cells[index] == cell]
        if not exact and len({cells[index] for index in found}) > 1:
            raise LookupError(f"could be {' or '.join(sorted({cells[index] for index in found}))}. Write it in full")
        return exact or found

    return find


def _by_name(records: SiteData) -> Finder:
    if not records.folder:
        return _by_cell("name", records.names)
    folder, names = records.folder, [normalize("NFC", name) for name in records.names]
    whole = _index([name] for name in names)
    endings = _index(("/".join(name.split("/")[start:]) for start in range(name.count("/") + 1)) for name in names)

    def find(cell: str) -> Sequence[int]:
        name = normalize("NFC", cell).replace("\\", "/").removeprefix("./")
        if name.endswith("/"):
            found = [index for index, each in enumerate(names) if each.startswith(name)]
        else:
            found = whole.get(name) or endings.get(name) or whole.get(_below(folder, name)) or []
            different = sorted({names[index] for index in found})
            if len(different) > 1:
                raise LookupError(f"could be {shown(different, 3)}. Give its path below {folder}")
        if not found:
            raise LookupError(
                f"is no training file. Give its path below {folder}, such as {names[0]}; "
                "a file must stay there until its request is made"
            )
        return found

    return find


def _below(folder: Path, name: str) -> str:
    """Returns a path from the root or the working directory as one from `folder`. A link keeps its own name."""
    path = Path(name).absolute()
    for above in path.parents:
        if os.path.realpath(above) == os.path.realpath(folder):
            return path.relative_to(above).as_posix()
    return ""
