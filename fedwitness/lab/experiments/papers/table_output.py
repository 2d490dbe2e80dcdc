"""Fills in a table from the saved trials, as Markdown and as CSV."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass

from fedwitness.lab.data import catalogue
from fedwitness.lab.experiments.papers import published
from fedwitness.lab.experiments.papers.metrics import UNMARKED, Cell
from fedwitness.lab.experiments.papers.tables import Exhibit, Row
from fedwitness.lab.experiments.papers.trial_spec import WATERMARKS, Trial

_NOT_RUN = Cell("not run")


@dataclass(frozen=True)
class Sheet:
    """Holds one table or figure with the trials that fill it."""

    name: str
    exhibit: Exhibit
    rows: Sequence[Row]
    trials: dict[str, list[list[Trial] | None]]  # by data set, for each row

    def cells(self, dataset: str) -> list[Cell]:
        found = zip(self.rows, self.trials[dataset], strict=True)
        return [row.read(trials) if trials else _NOT_RUN for row, trials in found]

    def markdown(self) -> str:
        exhibit, columns = self.exhibit, {name: self.cells(name) for name in self.trials}
        lines = [["", *(catalogue.KNOWN[name].title for name in columns)]]
        lines += [
            [f"paper: {label}", *(published.figure_for(name, figures) for name in columns)]
            for label, figures in exhibit.printed.items()
        ]
        lines += [[label_of(row), *(cells[at].text for cells in columns.values())] for at, row in enumerate(self.rows)]
        return "\n".join(
            [
                f"### {self.name}: {exhibit.title}\n",
                f"{exhibit.key}\nThe paper: {exhibit.claim}.{self._against_floor(columns)}\n",
                table(lines),
            ]
        )

    def csv(self) -> str:
        lines: list[Sequence[object]] = [("dataset", "condition", "watermark", "measure", "value")]
        for dataset in self.trials:
            for row, cell in zip(self.rows, self.cells(dataset), strict=True):
                lines += [
                    (dataset, row.condition, row.watermark, *pair) for pair in (cell.plotted | cell.others).items()
                ]
        return as_csv(lines)

    def _against_floor(self, columns: dict[str, list[Cell]]) -> str:
        floor, counts = self.exhibit.floor, []
        if floor is None:
            return ""
        for watermark in WATERMARKS:
            rows = (pair for cells in columns.values() for pair in zip(self.rows, cells, strict=True))
            own = [cell for row, cell in rows if row.watermark == watermark]
            if rates := [rate for cell in own for rate in cell.plotted.values()]:
                unmarked = f" (and it could not mark in {own.count(UNMARKED)} of its cells)" if UNMARKED in own else ""
                counts.append(f"{sum(rate >= floor for rate in rates)} of {len(rates)} with {watermark}{unmarked}")
        return f" Here TP reaches {floor} in {', '.join(counts)}." if counts else ""


def label_of(row: Row) -> str:
    return f"{row.condition}: {row.watermark}" if row.condition else row.watermark


def table(lines: Sequence[Sequence[str]]) -> str:
    head, *body = lines
    return "".join(f"| {' | '.join(line)} |\n" for line in (head, ["---"] * len(head), *body))


def as_csv(lines: Sequence[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(lines)
    return text.getvalue()
