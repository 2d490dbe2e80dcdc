"""Runs `fl-lab reproduce` for the papers: runs the trials that are missing, then writes each table and plot."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from fedwitness.lab.experiments.papers import latencies, plots
from fedwitness.lab.experiments.papers.scales import SCALES
from fedwitness.lab.experiments.papers.table_output import Sheet, as_csv, label_of, table
from fedwitness.lab.experiments.papers.tables import EXHIBITS, Row
from fedwitness.lab.experiments.papers.trial_spec import Case, Trial
from fedwitness.lab.experiments.papers.trial_store import TrialStore
from fl_core.base.files import write_private


@dataclass(frozen=True)
class Plan:
    """Holds the options of one run."""

    out: Path
    sources: Mapping[str, Path]  # by the name of the data set
    scale: str
    seed: int
    device: str = "cpu"
    watermarks: Sequence[str] = ()  # whose trials are run; with none, all
    run: bool = True


def reproduce(names: Sequence[str], plan: Plan, say: Callable[[str], None]) -> str:
    """Returns the tables. Each is also written to the folder, beside its plot and its numbers."""
    scale = SCALES[plan.scale]
    notebooks = [TrialStore(plan.out, *source, scale, plan.seed, plan.device) for source in plan.sources.items()]
    rows = {name: list(EXHIBITS[name].rows(scale)) for name in names if name in EXHIBITS}
    plan.out.mkdir(parents=True, exist_ok=True)
    if plan.run:
        _run_missing(rows, notebooks, plan.watermarks, say)
    written = []
    for name in names:
        if name in rows:
            found = {each.dataset: [_trials(each, row) for row in rows[name]] for each in notebooks}
            sheet = Sheet(name, EXHIBITS[name], rows[name], found)
            plots.draw(sheet, plan.out / f"{name}.png")
            markdown, numbers = sheet.markdown(), sheet.csv()
        else:
            markdown, numbers = _latencies(name, plan, say)
        (plan.out / f"{name}.md").write_text(markdown, encoding="utf-8")
        (plan.out / f"{name}.csv").write_text(numbers, encoding="utf-8")
        written.append(markdown)
    return "\n".join(written)


def _run_missing(
    rows: Mapping[str, Sequence[Row]], notebooks: Sequence[TrialStore], only: Sequence[str], say: Callable[[str], None]
) -> None:
    missing: dict[tuple[str, str], tuple[TrialStore, Case, str]] = {}
    for name, notebook in product(rows, notebooks):
        for row, case in ((each, case) for each in rows[name] for case in each.cases):
            if row.watermark in (only or [row.watermark]) and notebook.lacks(case):
                what = f"{name}, {notebook.dataset}, {label_of(row)}"
                missing.setdefault((notebook.dataset, case.model_dump_json()), (notebook, case, what))
    for number, (notebook, case, what) in enumerate(missing.values(), 1):
        say(f"trial {number} of {len(missing)}: {what}")
        notebook.run(case)


def _trials(notebook: TrialStore, row: Row) -> list[Trial] | None:
    found = [trial for case in row.cases if (trial := notebook.saved(case))]
    return found if len(found) == len(row.cases) else None


def _latencies(name: str, plan: Plan, say: Callable[[str], None]) -> tuple[str, str]:
    task, scale, seconds = latencies.TASKS[name], SCALES[plan.scale], {}
    for clients in scale.clients:
        path = plan.out / "trials" / name / f"{clients}-clients-{scale.repeats}-times.json"
        if plan.run and not path.exists():
            say(f"{name}, {clients} clients")
            write_private(path, json.dumps(latencies.measure(task, clients, scale.repeats)).encode())
        if path.exists():
            seconds[clients] = json.loads(path.read_bytes())
    plots.draw_latencies(task.title, seconds, plan.out / f"{name}.png")
    steps = list(next(iter(seconds.values()), {}))
    lines = [
        [f"{clients:,}", *(f"{1000 * each[step]:,.1f}" for step in steps)] for clients, each in seconds.items()
    ] or [["not run"]]
    heading = f"### {name}: {task.title}\n\nA cell is milliseconds.\nThe paper: {latencies.CLAIM}.\n\n"
    numbers = [(clients, *pair) for clients, each in seconds.items() for pair in each.items()]
    return heading + table([["clients", *steps], *lines]), as_csv([("clients", "step", "seconds"), *numbers])
