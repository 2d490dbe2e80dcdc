"""Defines `fl-lab reproduce erasure`."""

from dataclasses import replace
from pathlib import Path

import click

from chaincode.aggregation.rules import RULE_NAMED
from fedwitness.lab.data import catalogue
from fedwitness.lab.experiments import erasure
from fl_core.terminal.command import Command, json_option, new_file, show


@click.command("erasure", cls=Command)
@click.option("--dataset", type=click.Choice(list(catalogue.KNOWN)), default="fashion-mnist", show_default=True)
@click.option(
    "--data",
    type=click.Path(exists=True, path_type=Path),
    required=True,
    help="Your copy of that data set. Debian's package puts Fashion-MNIST in /usr/share/datasets/fashion-mnist.",
)
@click.option(
    "--setting",
    type=click.Choice(list(erasure.SETTINGS)),
    default="5-sites",
    show_default=True,
    help="With 20 leavers, 5-sites takes about 15 minutes of one core, 10-of-100 about 45, and quick about 2.",
)
@click.option("--model", type=click.Choice(["lenet5", "lstm", "mlp"]), help="In place of the data set's own.")
@click.option("--aggregation", type=click.Choice(list(RULE_NAMED)), default="fedavg", show_default=True)
@click.option("--clip-norm", type=click.FloatRange(1e-12, 1e12), help="As in federation.yaml.")
@click.option("--leavers", type=click.IntRange(1, 10_000), default=20, show_default=True)
@click.option("--long/--no-long", default=True, help="Whether three of the leavers also face 200 more rounds.")
@click.option("--seed", type=click.IntRange(0, 2**32), default=1000, show_default=True, help="Of the first federation.")
@click.option("--device", default="cpu", show_default=True, help="auto, cpu, cuda or cuda:N.")
@click.option(
    "-o",
    "--out",
    type=new_file,
    default="erasure.jsonl",
    show_default=True,
    help="Keeps each trial as a line of JSON. Those already in it are not run again.",
)
@json_option
def command(
    dataset: str,
    data: Path,
    setting: str,
    model: str | None,
    aggregation: str,
    clip_norm: float | None,
    leavers: int,
    long: bool,
    seed: int,
    device: str,
    out: Path,
    as_json: bool,
) -> None:
    """The verdicts that honest and dishonest servers get, and what the watermark costs.

    Exits with 1 if a target is missed, and with 3 if the trials are too few to measure one.
    """
    from fedwitness.lab.experiments.erasure.summary import render

    chosen = erasure.SETTINGS[setting].on(dataset, model).under(aggregation, clip_norm)
    summary = erasure.run(
        data, out, setting=chosen if long else replace(chosen, long_trials=0), leavers=leavers, seed=seed, device=device
    )
    show(summary.model_dump(), render(summary), as_json)
    raise SystemExit(summary.exit_status)
