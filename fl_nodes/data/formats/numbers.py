"""Numbers as people write them, with a decimal point or a decimal comma, and perhaps with thousands set apart.

1.234 and 1,234 can each be read in two ways. The rest of the file decides, or else the user does.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_LARGEST = 3.4e38  # float32's
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?=\{mark}?[0-9])([0-9]*|[1-9][0-9]{{0,2}}(?:[{other}'’\s][0-9]{{3}})+)(\{mark}[0-9]*)?(e[+-]?[0-9]+)?"
    )
    for mark, other in (".,", ",.")
}
MARKS = {"point": ".", "comma": ","}


@lru_cache(maxsize=1 << 16)
def _readings(cell: str) -> dict[str, float]:
    """Returns a cell's value under each decimal mark that makes a number of it."""
    cell = cell.lower().replace("−", "-")
    if cell in _TRUTHS:
        return dict.fromkeys(_FORMS, _TRUTHS[cell])
    return {
        mark: float(re.sub(rf"[^-+e0-9{mark}]", "", cell).replace(",", ".")) + 0.0  # no negative zero
        for mark, form in _FORMS.items()
        if form.fullmatch(cell)
    }


def marks_shown(cells: Iterable[str]) -> set[str]:
    """Returns the decimal marks of the cells that can be read in only one way."""
    return {next(iter(readings)) for cell in cells if len(readings := _readings(cell)) == 1}


def number(cell: str, mark: str | None) -> float:
    """Parses a cell, or raises ValueError with the reason. `mark` settles only what the cell leaves open."""
    readings = _readings(cell)
    values = set(readings.values())
    if not values:
        raise ValueError(f"{cell!r:.40} is not a plain number; write one, without a unit" if cell else "it is empty")
    if len(values) > 1 and mark is None:
        raise ValueError(f"{cell} may be {readings['.']:g} or {readings[',']:g}; say --decimal point or comma")
    value = readings.get(mark or "") or min(values)
    if abs(value) > _LARGEST:
        raise ValueError(f"{cell:.40} is too large")
    return value
