"""Draws each table or figure as a picture."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fedwitness.lab.data import catalogue
from fedwitness.lab.experiments.papers.table_output import Sheet, label_of
from fedwitness.lab.experiments.papers.trial_spec import LeaverResult


def draw(sheet: Sheet, path: Path) -> None:
    figure = {"figure-5": _curves, "figure-7": _heat_maps}.get(sheet.name, _bars)(sheet)
    figure.suptitle(sheet.exhibit.title)
    figure.savefig(path)


def draw_latencies(title: str, seconds: Mapping[int, Mapping[str, float]], path: Path) -> None:
    figure, axes = _grid(1, 1, 6, 4)
    panel = axes[0, 0]
    for step in next(iter(seconds.values()), {}):
        panel.loglog(list(seconds), [1000 * each[step] for each in seconds.values()], marker="o", label=step)
    panel.set(xlabel="clients", ylabel="milliseconds", title=title)
    _legend(figure)
    figure.savefig(path)


def _bars(sheet: Sheet) -> Figure:
    figure, axes = _grid(1, len(sheet.trials), 3, 1.5 + 0.35 * len(sheet.rows), sharey=True)
    columns = {dataset: sheet.cells(dataset) for dataset in sheet.trials}
    series = list(dict.fromkeys(name for cells in columns.values() for cell in cells for name in cell.plotted))
    for panel, (dataset, cells) in zip(axes[0], columns.items(), strict=True):
        for at, cell in enumerate(cells):
            height = 0.8 / max(len(cell.plotted), 1)
            for place, (name, value) in enumerate(cell.plotted.items()):
                colour = f"C{series.index(name)}"
                panel.barh(at - 0.4 + place * height, value, height, align="edge", color=colour, label=name)
            if not cell.plotted:
                panel.text(0, at, f" {cell.text}", va="center", fontsize="small", color="grey")
        if sheet.exhibit.floor:
            panel.axvline(sheet.exhibit.floor, color="black", linestyle=":", label="the paper's least")
        panel.set_title(catalogue.KNOWN[dataset].title)
        panel.set_yticks(range(len(cells)), map(label_of, sheet.rows))
        panel.set_ylim(len(cells) - 0.5, -0.5)
    _legend(figure)
    return figure


def _curves(sheet: Sheet) -> Figure:
    figure, axes = _grid(len(sheet.rows), len(sheet.trials), 3, 2.4, sharex=True)
    for at, column, title, left in _first_leavers(sheet):
        panel: Axes = axes[at, column]
        for index, (name, trace) in enumerate(left.traces.items()):
            panel.plot(trace.test, color=f"C{index}", label=f"{name}, test data")
            panel.plot(trace.own, color=f"C{index}", linestyle=":", label=f"{name}, the leaver's")
        panel.set_title(title, fontsize="medium")
    figure.supxlabel("models since the request")
    figure.supylabel("accuracy")
    _legend(figure)
    return figure


def _heat_maps(sheet: Sheet) -> Figure:
    shown = {"nothing": "marked", "retrain": "retrained", "scale": "scaled"}
    figure, axes = _grid(len(sheet.rows), len(shown) * len(sheet.trials), 1.4, 2)
    for panel in axes.flat:
        panel.set_axis_off()
    for at, column, title, left in _first_leavers(sheet):
        if left.attention is None:
            continue
        for place, (server, caption) in enumerate(shown.items()):
            panel = axes[at, len(shown) * column + place]
            panel.imshow(left.attention.probe, cmap="gray")
            panel.imshow(left.attention.maps[server], cmap="jet", alpha=0.45, vmin=0, vmax=1)
            panel.set_title(f"{title}\n{caption}" if place == 1 else caption, fontsize="small")
    return figure


def _first_leavers(sheet: Sheet) -> list[tuple[int, int, str, LeaverResult]]:
    return [
        (at, column, f"{catalogue.KNOWN[dataset].title}, {row.watermark}", trials[0].leavers[0])
        for column, (dataset, found) in enumerate(sheet.trials.items())
        for at, (row, trials) in enumerate(zip(sheet.rows, found, strict=True))
        if trials
    ]


def _grid(rows: int, columns: int, width: float, height: float, **shared: Any) -> tuple[Figure, np.ndarray]:
    figure = Figure((4 + width * columns, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def _legend(figure: Figure) -> None:
    found = (pair for panel in figure.axes for pair in zip(*panel.get_legend_handles_labels(), strict=True))
    handles = {label: handle for handle, label in found}
    figure.legend(list(handles.values()), list(handles), loc="outside right center", fontsize="small")
