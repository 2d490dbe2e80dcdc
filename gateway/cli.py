"""fl-gateway."""

import json
from pathlib import Path
from typing import Any

import click

from wire.command import Group, config_option, federation_dir, json_option, new_file, show, store_option
from wire.errors import BadInput
from wire.files import write_private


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
@click.option("--ready-file", type=new_file, hidden=True)
def serve(
    folder: Path,
    config: Path | None,
    embedded: bool,
    listen: str | None,
    public_name: str | None,
    store: str | None,
    ready_file: Path | None,
) -> None:
    """Run the gateway until it is stopped. On Fabric, fabric-up does this for you."""
    import logging

    from gateway.serve import serve
    from wire.federation import load

    def ready(status: dict[str, Any]) -> None:
        click.echo(f"Serving {status['name']} at {status['address']}. Invite a site with `fl-gateway invite -o FILE`.")
        if ready_file:
            write_private(ready_file, json.dumps(status).encode())

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    serve(
        folder,
        load(config) if config else None,
        embedded=embedded,
        listen=listen,
        public_name=public_name,
        ready=ready,
        store=store,
    )


@main.command()
@federation_dir
@json_option
def status(folder: Path, as_json: bool) -> None:
    """Show the training, what it waits for, and the erasure requests."""
    from gateway.home import Home
    from gateway.status import render

    found = Home(folder).last_status()
    show(found, render(found), as_json)


@main.command()
@federation_dir
@click.option("-o", "--output", type=new_file, required=True, help="The file to write. It is a secret.")
@click.option(
    "--days",
    type=click.FloatRange(0, 3650, min_open=True),
    default=14,
    show_default=True,
    help="How long it may be used.",
)
def invite(folder: Path, output: Path, days: float) -> None:
    """Write an invite that one site can use once."""
    from gateway.home import Address, Home
    from gateway.invites import make_invites
    from ledger.consortium import Consortium
    from wire import armour
    from wire.transport import is_loopback

    Home(folder).require_started()
    if output.exists():
        raise BadInput(f"{output} exists; give each invite a file of its own")
    armour.save(output, make_invites(Consortium.load(folder), 1, days)[0])
    address = Home(folder).address() or Address()
    click.echo(f"Wrote {output}, for one site, to {address.public}. Send it privately.")
    if is_loopback(address.public_name):
        click.echo("That address is loopback, so it works on this machine only. See --listen and --public-name.")


@main.command("export-model")
@federation_dir
@click.option("-o", "--output", type=new_file, required=True, help="The safetensors file to write.")
def export_model(folder: Path, output: Path) -> None:
    """Write the current model."""
    from gateway.home import Home
    from wire.store import open_store

    found = Home(folder).last_status()
    write_private(output, open_store(folder).read(bytes.fromhex(found["model"])))
    click.echo(f"Wrote the model of round {found['model_round']} to {output}.")
