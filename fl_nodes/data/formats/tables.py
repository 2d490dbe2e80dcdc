"""A table with a record in each row: numbers under the federation's `columns`, or the name of a file.

Columns are matched by heading, never by place, so sites may order them as they like and keep others.
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from fl_core.base.errors import BadInput
from fl_core.base.spelling import folded
from fl_core.terminal.progress import progress
from fl_nodes.data.examples import fingerprint
from fl_nodes.data.formats import csv_text, folders, media, numbers
from fl_nodes.data.formats.csv_text import Row, Sheet
from fl_nodes.data.reader import Reading, SiteData, shown

# Starts the fingerprint of a file's id, since a node's list of erased records may also hold files by their contents.
FILE_ID = b"id "


def open_table(path: Path, label_column: str, others: list[str]) -> Sheet:
    """Reads a table, which must have a column for the label and for each of `others`."""
    text, wanted = csv_text.text_of(path), [label_column, *others]
    sheet = csv_text.find_header(path, text, set(map(folded, wanted)))
    missing = [name for name in wanted if sheet is None or not sheet.has(name)]
    if sheet is None or missing:
        header = sheet.header if sheet else csv_text.first_cells(path, text)
        raise BadInput(
            f"{path} has no column named {shown(missing)}. Its header row holds: "
            f"{shown([cell[:40] for cell in header], 30) or 'nothing'}."
            + (" Name the label's column with --label-column." if label_column in missing else "")
            + (" Save it as 'CSV UTF-8'." if "\ufffd" in "".join(header) else "")
        )
    return sheet


def file_column(sheet: Sheet) -> int | None:
    """Returns the column that names images or recordings, if the table has one."""
    found = sorted({at for _, cells in sheet.rows[:20] for at, cell in enumerate(cells) if folders.is_media(cell)})
    if len(found) > 1:
        raise BadInput(f"{sheet.path} names files in {len(found)} columns. Keep only the column of the inputs.")
    return found[0] if found else None


def locate(folder: Path, names: list[str]) -> list[str]:
    """Returns each name as a path from `folder`. A bare name may lie anywhere below it, if only one file has it."""
    names = [name.replace("\\", "/").removeprefix("./") for name in names]
    if all((folder / name).exists() for name in names):
        return names
    places = defaultdict(list)
    for name in folders.walk(folder):
        places[name.rpartition("/")[2]].append(name)
    return [places[name][0] if len(places[name]) == 1 else name for name in names]


def read_table(path: Path, reading: Reading) -> SiteData:
    features, id_column = list(reading.definition.columns), reading.setup.id_column
    label_column = reading.setup.label_column or reading.definition.label_column
    sheet = open_table(path, label_column, [*features, id_column] if id_column else features)
    label_at = sheet.column(label_column)
    headings = set(map(folded, sheet.header))
    rows, labels = [], []
    for number, cells in sheet.aligned(reading.faults.append):
        if folded(cells[label_at]) in headings and headings == set(map(folded, cells)):
            reading.faults.append(f"{path}, row {number} is another header. Put all the rows under one.")
            break
        where = f"{path}, row {number}" + (", which is not UTF-8 text," if "\ufffd" in cells[label_at] else "")
        label = reading.named(cells[label_at], where)
        if label is not None:
            rows.append((number, cells))
            labels.append(label)
    used = {folded(label_column), *map(folded, features)}
    columns = {
        heading: [cells[at] for _, cells in rows]
        for at, heading in enumerate(map(folded, sheet.header))
        if heading and heading not in used
    }
    ids = _ids(sheet, rows, reading) if id_column else []
    at = None if features else file_column(sheet)
    if features:
        records = _read_numbers(sheet, rows, labels, reading)
    elif at is not None:
        records = media.decode(path.parent, locate(path.parent, [cells[at] for _, cells in rows]), labels, reading)
    else:
        offered = [heading for heading in sheet.header if folded(heading) in columns]
        raise BadInput(
            f"{path} lists no images or recordings, and the federation names no columns to read from it. For tables, "
            f"federation.yaml must list the inputs, so that all sites agree: columns: [{shown(offered, 30)}]"
        )
    records = replace(records, rows=[number for number, _ in rows], columns=columns)
    return _known_by(ids, records) if id_column else records


def _ids(sheet: Sheet, rows: list[Row], reading: Reading) -> list[str]:
    """Returns each row's cell in the id column, and reports those that are unusable."""
    at = sheet.column(reading.setup.id_column)
    for number, cells in rows:
        if not cells[at] or "\ufffd" in cells[at]:
            reading.faults.append(f"{sheet.path}, row {number}: its {sheet.header[at]} is empty or is not UTF-8 text.")
    return [cells[at] for _, cells in rows]


def _known_by(ids: list[str], records: SiteData) -> SiteData:
    """Returns the records with the fingerprints of their ids in place of those of their contents."""
    origins = [fingerprint(b"id " + id_key(name).encode()) for name in ids]
    if records.folder:
        records, origins = replace(records, contents=records.examples.fingerprints()), [FILE_ID + o for o in origins]
    examples = replace(records.examples, origins=np.array(origins, dtype=object))
    return replace(records, examples=examples, names=records.names or ids)


def _read_numbers(sheet: Sheet, rows: list[Row], labels: list[int], reading: Reading) -> SiteData:
    places = [sheet.column(name) for name in reading.definition.columns]
    mark = numbers.MARKS.get(reading.setup.decimal) or _decimal_mark(sheet, places)
    inputs = reading.allocate(len(rows), np.dtype(np.float32)).reshape(len(rows), len(places))
    with progress("reading") as report:
        for index, (number, cells) in enumerate(rows):
            for place, at in enumerate(places):
                try:
                    inputs[index, place] = numbers.number(cells[at], mark)
                except ValueError as error:
                    reading.faults.append(f"{sheet.path}, row {number}, column {sheet.header[at]}: {error}.")
            report(index, len(rows))
    return SiteData(reading.examples(inputs, labels), "rows", reading.notes)


def _decimal_mark(sheet: Sheet, places: list[int]) -> str | None:
    written = {cells[at] for _, cells in sheet.rows for at in places if at < len(cells)}
    marks = numbers.marks_shown(written)
    if not marks and sheet.separator == ",":
        # Those who write decimal commas separate with semicolons, but a quoted "1,234" could still be either.
        return None if any("," in cell for cell in written) else "."
    return marks.pop() if len(marks) == 1 else None


def id_key(name: str) -> str:
    """Returns what is left of an id after a trip through a spreadsheet, which drops a number's leading zeros."""
    return str(int(name)) if name.isdecimal() and len(name) < 100 else name
