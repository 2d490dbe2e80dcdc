"""Saved figures as one Markdown table, each beside its peer's and its target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from fl_core.base.errors import BadInput

BEGIN, END = "<!-- figures: written by `python -m benchmarks --write-docs` -->", "<!-- end of figures -->"
_HEADINGS = ("benchmark", "what", "ours", "against", "theirs", "ratio", "target", "result")

Unit = Literal["seconds", "bytes", "rate"]
Result = Mapping[str, Any]  # as saved: `figures`, `problems`, `machine` and `quick`


@dataclass(frozen=True)
class Target:
    """`times` and `within` are ratios to the peer; `under` and `at least` are in the row's unit."""

    kind: Literal["times", "within", "under", "at least"]
    limit: float

    def is_met(self, ours: float, theirs: float) -> bool:
        return {
            "times": ours * self.limit <= theirs,
            "within": ours <= theirs * self.limit,
            "under": ours < self.limit,
            "at least": ours >= self.limit,
        }[self.kind]

    def describe(self, unit: Unit) -> str:
        if self.kind == "times":
            return f"{self.limit:g}x {_words(unit)[0]}"
        return f"within {self.limit:g}x" if self.kind == "within" else f"{self.kind} {_amount(self.limit, unit)}"


@dataclass(frozen=True)
class Row:
    what: str
    ours: str  # the name of a figure
    target: Target | None = None
    against: str = ""
    theirs: str = ""  # likewise
    unit: Unit = "seconds"


def render(rows: Mapping[str, Sequence[Row]], results: Mapping[str, Result]) -> str:
    """Both are by benchmark."""
    lines: list[Sequence[str]] = [_HEADINGS, ["---"] * len(_HEADINGS)]
    notes, machines = [], dict[str, list[str]]()
    for name, own in rows.items():
        result = results.get(name, {})
        lines += [[name, *_cells(row, result)] for row in own]
        notes += [f"- Not measured in {name} ({side}): {why}" for side, why in result.get("problems", {}).items()]
        if result.get("figures"):
            machines.setdefault(result["machine"], []).append(name)
    hardware = [
        f"Measured on {machine}" + (f": {', '.join(names)}." if len(machines) > 1 else ".")
        for machine, names in machines.items()
    ]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(filter(None, [table, *hardware, "\n".join(notes)]))


def write_into(page: Path, table: str) -> None:
    before, begun, rest = page.read_text().partition(BEGIN)
    _, ended, after = rest.partition(END)
    if not (begun and ended):
        raise BadInput(f"{page} lacks the lines {BEGIN} and {END}, between which the table goes")
    page.write_text(f"{before}{BEGIN}\n\n{table}\n\n{END}{after}")


def _cells(row: Row, result: Result) -> list[str]:
    figures = result.get("figures", {})
    ours, theirs = figures.get(row.ours), figures.get(row.theirs)
    if ours is None or (row.theirs and theirs is None):
        verdict = "not measured"
    elif result["quick"]:
        verdict = "reduced size"
    elif row.target is None:
        verdict = ""
    else:
        verdict = "met" if row.target.is_met(ours, theirs or 0) else "**missed**"
    return [
        row.what,
        _amount(ours, row.unit),
        row.against,
        _amount(theirs, row.unit),
        _ratio(ours, theirs, row.unit),
        row.target.describe(row.unit) if row.target else "",
        verdict,
    ]


def _ratio(ours: float | None, theirs: float | None, unit: Unit) -> str:
    if ours is None or theirs is None or min(ours, theirs) <= 0:
        return ""
    better, worse = _words(unit)
    return f"{_digits(theirs / ours)}x {better}" if ours <= theirs else f"{_digits(ours / theirs)}x {worse}"


def _words(unit: Unit) -> tuple[str, str]:
    return ("less", "more") if unit == "bytes" else ("faster", "slower")


def _amount(value: float | None, unit: Unit) -> str:
    if value is None:
        return ""
    if unit == "seconds":
        return f"{_digits(value * 1000)} ms" if abs(value) < 0.1 else f"{_digits(value)} s"
    return f"{_digits(value / 1e6)} MB" if unit == "bytes" else f"{_digits(value)} a second"


def _digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
