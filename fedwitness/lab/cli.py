"""Defines the `fl-lab` command."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from fedwitness.lab.data import sample
from fedwitness.lab.experiments.erasure.cli import command as erasure
from fedwitness.lab.experiments.papers import cli as papers
from fl_core.terminal.command import Group, config_option, dir_option, json_option, show


def divides_data(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options that say how a data set is divided among sites."""
    options = [
        click.option(
            "--data",
            "source",
            type=click.Path(exists=True, resolve_path=True, path_type=Path),
            default=sample.FOLDER,
            help="The data set.  [default: the shipped sample of Fashion-MNIST]",
        ),
        click.option("--sites", type=click.IntRange(1, 100_000), default=5, show_default=True, help="How many."),
        click.option("--dirichlet", type=float, help="Skew the classes with this concentration. Without it, i.i.d."),
        click.option("--limit", type=click.IntRange(1), help="The most examples that one site gets."),
        click.option("--seed", type=click.IntRange(0), default=0, show_default=True),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.group(cls=Group)
def main() -> None:
    """The demo, data for trying things out, simulations and experiments."""


@main.command()
@dir_option("demo", "Where it runs. An earlier demo there is replaced.")
@click.option("--ledger", type=click.Choice(["embedded", "fabric"]), default="embedded", show_default=True)
def demo(folder: Path, ledger: str) -> None:
    """Train, prove, audit, forget and report, with the real commands."""
    import signal

    from fedwitness.lab.demo import tell

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as with Ctrl-C, what it started is stopped
    tell(folder, ledger, click.echo)


@main.command()
@divides_data
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), required=True, help="A folder.")
@click.option("--label-column", default="label", show_default=True, help="For a table.")
@click.option("--label-pattern", default="", help="For files whose names hold their class.")
def split(source: Path, output: Path, sites: int, **options: Any) -> None:
    """Divide a data set among sites, into site1, site2 and so on."""
    from fedwitness.lab.data.split import split

    folders = split(source, output, sites, **options)
    click.echo(f"Wrote {folders[0]}" + (f" to {folders[-1]}." if sites > 1 else "."))


@main.command()
@dir_option("simulation", "The simulated federation's folder, which `audit` reads.")
@config_option
@click.option("--task", metavar="FILE.py:CLASS", help="Your own task, in place of that in --config.")
@divides_data
@click.option("--leave", type=int, multiple=True, metavar="SITE", help="It leaves at the end. Repeatable.")
@click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N.")
@click.option(
    "--workers",
    type=click.IntRange(1, 256),
    help="Processes that train a small model's sites side by side.  [default: enough for every core]",
)
@json_option
def simulate(folder: Path, source: Path, as_json: bool, **options: Any) -> None:
    """Run a whole federation on this machine, on the real contract and node code."""
    from fedwitness import simulate

    result = simulate(folder, data=source, say=lambda line: click.echo(line, err=as_json), **options)
    show(result.facts(), result.render(), as_json)


@main.group(cls=Group)
def reproduce() -> None:
    """Rerun an experiment whose figures are in the docs."""


for experiment in (erasure, *papers.COMMANDS):
    reproduce.add_command(experiment)
