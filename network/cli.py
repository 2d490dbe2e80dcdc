"""`fabric-up` and `fabric-down`."""

import shlex
import signal
from dataclasses import asdict
from pathlib import Path

import click

from wire.command import Command, config_option, federation_dir, json_option, show


@click.command(cls=Command)
@federation_dir
@config_option
@click.option("--listen", metavar="ADDR", help="Where the gateway listens; at first, loopback.")
@click.option("--public-name", metavar="HOST", help="The name by which nodes reach the gateway.")
@click.option(
    "--fabric-bin",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder of Fabric's peer and orderer. Without it: the PATH, or a download.",
)
@json_option
def up(
    folder: Path,
    config: Path | None,
    listen: str | None,
    public_name: str | None,
    fabric_bin: Path | None,
    as_json: bool,
) -> None:
    """Start Hyperledger Fabric and the gateway, or resume them, and return when they are ready."""
    from network import lifecycle

    for ending in (signal.SIGTERM, signal.SIGHUP):  # as with Ctrl-C, what has been started is stopped
        if signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, signal.default_int_handler)
    if not as_json:
        click.echo(f"Starting Fabric and the gateway in {folder} ...", err=True)
    serving = lifecycle.up(folder, config=config, listen=listen, public_name=public_name, fabric_bin=fabric_bin)
    commands = next_commands(folder)
    lines = [
        f"Federation {serving.name} is up, with its gateway at {serving.address}.",
        f"Genesis hash: {serving.genesis}",
        "\nNext:",
        *(f"  {command}" for command in commands),
    ]
    show({**asdict(serving), "dir": str(folder), "next": commands}, "\n".join(lines), as_json)


@click.command(cls=Command)
@federation_dir
@click.option("--delete", is_flag=True, help="Also delete the ledger, the keys and the stored models.")
@click.option("--yes", is_flag=True, help="Do not ask before deleting.")
@json_option
def down(folder: Path, delete: bool, yes: bool, as_json: bool) -> None:
    """Stop the gateway and Fabric. The ledger is kept unless --delete is given."""
    from network import lifecycle

    lifecycle.load_network(folder)
    if delete and not yes:
        click.confirm(f"Delete the ledger, keys and models in {folder} for good?", abort=True, err=True)
    stopped = lifecycle.down(folder, delete=delete)
    first = f"Stopped {len(stopped)} processes." if stopped else "Nothing was running."
    if not delete:
        second = f"The ledger is kept; `fabric-up{_dir_option(folder)}` resumes it."
    elif folder.exists():
        second = f"Deleted the federation; {folder} stays, since it holds other files."
    else:
        second = f"Deleted {folder}."
    show({"stopped": stopped, "deleted": delete}, f"{first} {second}", as_json)


def next_commands(folder: Path) -> list[str]:
    where = _dir_option(folder)
    return [
        f"fl-gateway invite{where} -o site1.invite",
        "fl-node start --dir site1 --invite site1.invite --data PATH",
        f"audit verify{where} --round 1",
        f"fabric-down{where}",
    ]


def _dir_option(folder: Path) -> str:
    return "" if folder == Path("federation").resolve() else f" --dir {shlex.quote(str(folder))}"
