"""The commands `fabric-up` and `fabric-down`."""

import signal
from functools import partial
from pathlib import Path

import click

from fl_core.terminal.command import (
    Command,
    config_option,
    federation_dir,
    health_option,
    json_option,
    metrics_option,
    show,
    store_option,
)
from network.messages import facts_of, render_down, render_up

existing_folder = click.Path(exists=True, file_okay=False, path_type=Path)
fabric_bin_option = click.option(
    "--fabric-bin",
    type=existing_folder,
    help="The folder of Fabric's peer and orderer. Without it: the PATH, or a download.",
)
runtime_option = click.option(
    "--runtime",
    type=click.Choice(["docker", "process"], case_sensitive=False),
    help="Where peers and orderers run. Remembered; at first, Docker if it answers and Fabric is not installed.",
)


def stop_on_signals() -> None:
    """Makes SIGTERM and SIGHUP act as Ctrl-C does, which stops what has been started."""
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, signal.default_int_handler)


@click.command(cls=Command)
@federation_dir
@config_option
@click.option("--listen", metavar="ADDR", help="Where the gateway and the peers listen; at first, loopback.")
@click.option("--public-name", metavar="HOST", help="The name by which nodes and auditors reach this host.")
@store_option
@runtime_option
@fabric_bin_option
@click.option("--orderers", type=click.Choice([1, 4, 7, 10]), help="For a new ledger: 1 is Raft, and more are BFT.")
@health_option
@metrics_option
@click.option("--foreground", is_flag=True, help="Stay until Ctrl-C or SIGTERM, and then stop the servers.")
@json_option
def up(
    folder: Path,
    config: Path | None,
    listen: str | None,
    public_name: str | None,
    store: str | None,
    runtime: str | None,
    fabric_bin: Path | None,
    orderers: int | None,
    health: str | None,
    metrics: str | None,
    foreground: bool,
    as_json: bool,
) -> None:
    """Start Hyperledger Fabric and the gateway, or resume them, and return when they are ready."""
    from network import lifecycle
    from network.runtime.runtimes import Choice

    stop_on_signals()
    if not as_json:
        click.echo(f"Starting the servers in {folder} ...", err=True)
    choice = Choice(runtime, fabric_bin)
    outcome = lifecycle.up(
        folder,
        config=config,
        listen=listen,
        public_name=public_name,
        store=store,
        choice=choice,
        orderers=orderers,
        health=health,
        metrics=metrics,
    )
    announce = partial(show, facts_of(folder, outcome), render_up(folder, outcome), as_json)
    if foreground:
        lifecycle.stay(folder, outcome, announce)
    else:
        announce()
        click.get_current_context().exit(3 if outcome.waiting_for else 0)


@click.command(cls=Command)
@federation_dir
@click.option("--delete", is_flag=True, help="Also delete the ledger, the keys and the stored models.")
@click.option("--yes", is_flag=True, help="Do not ask before deleting.")
@json_option
def down(folder: Path, delete: bool, yes: bool, as_json: bool) -> None:
    """Stop the gateway and Fabric. The ledger is kept unless --delete is given."""
    from network import lifecycle

    lifecycle.require_network(folder)
    if delete and not yes:
        click.confirm(f"Delete the ledger, keys and models in {folder} for good?", abort=True, err=True)
    may_use_s3 = (folder / "store.json").exists()
    stopped = lifecycle.down(folder, delete=delete)
    said = render_down(folder, stopped, deleted=delete, may_use_s3=may_use_s3)
    show({"stopped": stopped, "deleted": delete}, said, as_json)
