"""The `fl-gateway` command."""

import json
from pathlib import Path
from typing import Any

import click

from fl_core.base.files import write_private
from fl_core.terminal.command import (
    Group,
    config_option,
    federation_dir,
    force_option,
    health_option,
    json_option,
    log_format_option,
    metrics_option,
    new_file,
    pretrained_option,
    show,
    store_option,
)
from gateway.invite_cli import invite


@click.group(cls=Group)
def main() -> None:
    """The operator's gateway: it serves the nodes, drives the rounds and carries out erasures."""


@main.command()
@federation_dir
@config_option
@click.option("--embedded", is_flag=True, help="Keep the ledger in this process instead of on Fabric.")
@click.option("--listen", metavar="ADDR[:PORT]", help="Where to listen. At first, a free port on loopback.")
@click.option("--public-name", metavar="HOST", help="The name by which sites reach this host.")
@store_option
@health_option
@metrics_option
@log_format_option
@click.option("--ready-file", type=new_file, hidden=True)
@click.option("--keep-settings", is_flag=True, hidden=True, help="Ignore a federation.yaml that happens to be here.")
def serve(
    folder: Path,
    config: Path | None,
    embedded: bool,
    listen: str | None,
    public_name: str | None,
    store: str | None,
    health: str | None,
    metrics: str | None,
    log_format: str,
    ready_file: Path | None,
    keep_settings: bool,
) -> None:
    """Run the gateway until it is stopped. On Fabric, fabric-up does this for you."""
    from chaincode.federation_yaml import load
    from fl_core.terminal.logs import start_logging
    from gateway.serve import serve

    say = start_logging(log_format, "gateway", click.echo)

    def ready(status: dict[str, Any]) -> None:
        say(f"Serving {status['name']} at {status['address']}. Invite a site with `fl-gateway invite -o FILE`.")
        if ready_file:
            write_private(ready_file, json.dumps(status).encode())

    serve(
        folder,
        load(config) if config and not keep_settings else None,
        embedded=embedded,
        listen=listen,
        public_name=public_name,
        ready=ready,
        store=store,
        health=health,
        metrics=metrics,
    )


@main.command()
@federation_dir
@json_option
@click.option("--watch", is_flag=True, help="Keep it up to date until Ctrl-C: as a live table, on a terminal.")
def status(folder: Path, as_json: bool, watch: bool) -> None:
    """Show the training, what it waits for, and the erasure requests. Exits with 3 while it is held up."""
    from gateway.federation.folder import Home
    from gateway.observe.status import exit_status, follow, render

    if watch:
        follow(Home(folder), as_json)
    else:
        found = Home(folder).last_status()
        show(found, render(found), as_json)
        click.get_current_context().exit(exit_status(found))


@main.command()
@federation_dir
def resume(folder: Path) -> None:
    """Carry on with training that has paused, from the model as it is."""
    from gateway.federation.folder import Home

    last_round = Home(folder).last_status()["last_round"]
    Home(folder).accept_through(last_round)
    click.echo(f"Nothing up to round {last_round} will pause training again.")


main.add_command(invite)


@main.command("export-model")
@federation_dir
@click.option("-o", "--output", type=new_file, required=True, help="The safetensors file to write.")
@pretrained_option
@force_option
def export_model(folder: Path, output: Path, pretrained: bool, force: bool) -> None:
    """Write the current model."""
    from gateway.export import export_model

    click.echo(export_model(folder, output, force, pretrained=pretrained))
