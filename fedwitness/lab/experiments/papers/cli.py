"""Defines the commands that reproduce the papers' tables and figures."""

from pathlib import Path
from typing import Any

import click

from fedwitness.lab.data import catalogue, sample
from fedwitness.lab.experiments.papers.scales import SCALES
from fl_core.terminal.command import Command

_A2E = [*(f"table-{number}" for number in range(2, 9)), *(f"figure-{number}" for number in range(5, 17))]
_MPFL = ["mpfl-figure-3", "mpfl-figure-4"]
_DATASETS = [name for name, known in catalogue.KNOWN.items() if len(known.input_shape) > 1]  # no paper has a table
_WATERMARKS = ["default", "a2e", "a2e-boosted", "own-data", "backdoor", "erroneous-memory"]


def _sources(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, Path]:
    sources = {}
    for name, _, path in (each.partition("=") for each in given):
        if name not in _DATASETS or name in sources or not path:
            raise click.BadParameter(f"give NAME=PATH, once for each of any of {', '.join(_DATASETS)}")
        sources[name] = Path(path).expanduser().resolve()
        if not sources[name].exists():
            raise click.BadParameter(f"{path} does not exist")
    return sources or {"fashion-mnist": sample.FOLDER}


def _command(name: str, names: list[str], summary: str) -> click.Command:
    @click.command(name, cls=Command, help=f"{summary}\n\nRun again on the same folder, it carries on.")
    @click.option(
        "--data",
        "sources",
        multiple=True,
        metavar="NAME=PATH",
        callback=_sources,
        help=f"Repeatable. The names: {', '.join(_DATASETS)}.  [default: the shipped sample of fashion-mnist]",
    )
    @click.option("--scale", type=click.Choice(list(SCALES)), default="small", show_default=True)
    @click.option("--seed", type=click.IntRange(0, 2**32), default=1000, show_default=True)
    @click.option("--watermark", "watermarks", type=click.Choice(_WATERMARKS), multiple=True, help="Run only these.")
    @click.option("--run/--no-run", default=True, help="With --no-run, only the trials already saved are shown.")
    @click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N.")
    @click.option(
        "-o", "--out", type=click.Path(file_okay=False, path_type=Path), default="reproduced", show_default=True
    )
    def command(**plan: Any) -> None:
        from fedwitness.lab.experiments.papers.reproducing import Plan, reproduce

        click.echo(reproduce(names, Plan(**plan), lambda line: click.echo(line, err=True)))
        click.echo(f"The tables, their numbers and their plots are in {plan['out']}.", err=True)

    return command


COMMANDS = [
    *(_command(name, [name], f"The A2E paper's {name.replace('-', ' ')}.") for name in _A2E),
    *(_command(name, [name], f"The MPFL paper's figure {name[-1]}.") for name in _MPFL),
    _command("all", _A2E + _MPFL, "Every table and figure of both papers."),
]
