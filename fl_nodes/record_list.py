"""The list of records for a partial erasure: one position in the training data on each line, counted from 0."""

import re
from pathlib import Path

from wire.errors import BadInput

MAX_BYTES = 100 << 20


def read_positions(path: Path, count: int) -> list[int]:
    """Lines above the first number are a title or a header. Nothing that holds a number is passed over."""
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path} is larger than {MAX_BYTES >> 20} MB, so it is no list of records")
    positions: list[int] = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
        cell = line.strip(" \t\xa0,;\"'")
        if re.fullmatch(r"[0-9]{1,12}", cell) and int(cell) < count:
            positions.append(int(cell))
        elif cell and not cell.startswith("#") and (positions or re.search(r"\d|\0", cell)):
            raise BadInput(
                f"{path}, line {number}: {cell[:40]!r} is not a position. Give one whole number from 0 to "
                f"{count - 1} on each line, as UTF-8 text, and start any remark with #"
            )
    if not positions:
        raise BadInput(f"{path} lists no records; give one position on each line, counted from 0")
    return sorted(set(positions))
