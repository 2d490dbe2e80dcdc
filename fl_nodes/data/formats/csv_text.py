"""CSV and TSV text as spreadsheets save it: any usual separator, titles above the header, and blank rows."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from fl_core.base.errors import BadInput
from fl_core.base.spelling import folded

SUFFIXES = frozenset({".csv", ".tsv", ".tab", ".txt"})
MAX_BYTES = 256 << 20
SEPARATORS = ",;\t|"
_TITLE_ROWS = 50
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\x1a]")

Row = tuple[int, list[str]]  # its number as a spreadsheet shows it, and its cells


@dataclass(frozen=True)
class Sheet:
    """A parsed CSV or TSV file: its header and the rows below it."""

    path: Path
    separator: str
    start: int  # the header's row
    header: list[str]
    rows: list[Row]

    def has(self, name: str) -> bool:
        return folded(name) in map(folded, self.header)

    def column(self, name: str) -> int:
        """Returns the index of a heading that the sheet has, and refuses one that occurs twice."""
        first, *others = [at for at, heading in enumerate(self.header) if folded(heading) == folded(name)]
        if others:
            raise BadInput(f"{self.path} has {len(others) + 1} columns named {name}. Keep one, or rename the others.")
        return first

    def aligned(self, report: Callable[[str], None]) -> Iterator[Row]:
        """Yields the rows whose cells surely lie under their headings, and reports the others."""
        named = max(at for at, heading in enumerate(self.header, 1) if heading)
        # Some programs end every line of data with a separator, and the header without one.
        uniform = len({len(cells) for _, cells in self.rows}) == 1
        for number, cells in self.rows:
            if len(cells) == len(self.header) or (uniform and len(cells) >= named and not any(cells[named:])):
                yield number, cells
            else:
                report(
                    f"{self.path}, row {number} has {len(cells)} cells where the header has {len(self.header)}. "
                    f"Add the missing cells, put quotes around a cell that holds {self.separator!r}, "
                    "or remove the row if it is no record."
                )


def text_of(path: Path) -> str:
    """Reads a sheet's text. Bytes that are not UTF-8 become U+FFFD, which matters only in a cell that is used."""
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path} is larger than {MAX_BYTES >> 20} MB. Use a smaller file, or an NPZ file for data.")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise BadInput(f"{path} is not UTF-8 text: it may be UTF-16, or a workbook. Save it as 'CSV UTF-8'.")
    return _INVISIBLE.sub("", text)


def find_header(path: Path, text: str, wanted: Set[str]) -> Sheet | None:
    """Parses a sheet, taking as header the first row with the most `wanted` folded headings under any separator."""
    best, found = (0, 0), None
    for separator in SEPARATORS:
        for number, cells in islice(_rows(path, text, separator, strict=False), _TITLE_ROWS):
            matched = len(wanted & set(map(folded, cells)))
            score = matched, min(2, sum(map(bool, cells)))
            if matched and score > best:
                best, found = score, (separator, number, cells)
    if found is None:
        return None
    separator, start, header = found
    rows = [
        (number, cells)
        for number, cells in _rows(path, text, separator, strict=True, after=start)
        if cells != header and not (is_remark(cells[0]) and not any(cells[1:]))
    ]
    return Sheet(path, separator, start, header, rows)


def first_cells(path: Path, text: str) -> Sequence[str]:
    """Returns the row that looks most like a header, to quote in a message."""
    rows = (cells for separator in SEPARATORS for _, cells in islice(_rows(path, text, separator, strict=False), 5))
    return max(rows, key=len, default=[])


def is_remark(cell: str) -> bool:
    """Tells whether a cell starts a comment. That takes a # and a space, since #17 may well be an id."""
    return cell.partition(" ")[0] == "#"


def cleaned(cell: str) -> str:
    """Strips a cell of spaces, and of the ="007" and '007 by which spreadsheets are told that it is text."""
    cell = cell.strip()
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    return cell.strip("'") if cell.startswith("'") else cell


def _rows(path: Path, text: str, separator: str, *, strict: bool, after: int = 0) -> Iterator[Row]:
    # The reader's strictness would refuse harmless spaces after a closing quote, so runaway quotes are sought here.
    number = 0
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for number, cells in enumerate(reader, 1):
            if number > after and any(cells := [cleaned(cell) for cell in cells]):
                if strict and any("\n" in cell and _holds_a_row(cell, separator, len(cells)) for cell in cells):
                    raise csv.Error("a quote is left open")
                yield number, cells
    except csv.Error as error:
        if strict:
            raise BadInput(f"{path} is not valid CSV near row {number}: {error}. Check its quotes.") from None


def _holds_a_row(cell: str, separator: str, width: int) -> bool:
    return cell.count(separator) >= max(1, width - 1)
