"""The command `fl-org`."""

from pathlib import Path

import click

from fl_core.terminal.agreeing import asking, yes_option
from fl_core.terminal.command import Group, config_option, existing_file, federation_dir, json_option, new_file, show
from gateway.invite_cli import invite
from network.cli import existing_folder, fabric_bin_option, runtime_option, stop_on_signals


def _say(lines: list[str]) -> None:
    click.echo("\n".join(lines))


@click.group(cls=Group)
def main() -> None:
    """An organisation that holds its own keys, and runs its own peer and chaincode."""


@main.command()
@federation_dir
@click.argument("name")
@click.option("--public-name", metavar="HOST", required=True, help="The name by which the others reach this host.")
@click.option("--operator", is_flag=True, help="This organisation runs the gateway.")
@click.option("--orderers", type=click.IntRange(0, 16), help="How many it runs.  [default: 1 for the operator, else 0]")
@click.option("--port", type=click.IntRange(1024, 65000), help="The first of its ports; the others follow on.")
@click.option("-o", "--output", type=new_file, help="The card to write.  [default: NAME.card]")
@click.option("--channel", help="On a network that exists: the channel. NAME is then the MSP id.")
@click.option("--peer", metavar="HOST:PORT", help="On a network that exists: this organisation's peer.")
@click.option("--msp", "msps", type=existing_folder, multiple=True, help="There: an identity's MSP folder. Repeatable.")
@click.option("--ca", type=existing_folder, help="There: a folder with the certificate and key of its authority.")
def init(
    folder: Path,
    name: str,
    public_name: str,
    operator: bool,
    orderers: int | None,
    port: int | None,
    output: Path | None,
    channel: str | None,
    peer: str | None,
    msps: tuple[Path, ...],
    ca: Path | None,
) -> None:
    """Make this organisation's keys, and a card for the operator."""
    from network.fabric.adopt import described
    from network.org import commands
    from network.org.cards import InitOptions

    _say(
        commands.init(
            folder, InitOptions(name, public_name, operator, orderers, port, described(channel, peer, msps, ca)), output
        )
    )


@main.command()
@federation_dir
@click.argument("files", type=existing_file, nargs=-1, required=True)
@config_option
@click.option("--store", metavar="s3://BUCKET/PREFIX", help="The operator's choice of store. All set AWS_* variables.")
@click.option("--listen", metavar="ADDR", help="Where this host's servers listen.  [default: every address]")
@runtime_option
@fabric_bin_option
@click.option("-o", "--output", type=new_file, help="The operator's founding.  [default: federation.founding]")
@yes_option
def join(
    folder: Path,
    files: tuple[Path, ...],
    config: Path | None,
    store: str | None,
    listen: str | None,
    runtime: str | None,
    fabric_bin: Path | None,
    output: Path | None,
    yes: bool,
) -> None:
    """Agree to a federation, and start this organisation's servers.

    The operator gives the others' cards, and the others give the founding that it sends back.
    """
    from network.org import commands
    from network.runtime.runtimes import Choice

    stop_on_signals()
    choice, confirm = Choice(runtime, fabric_bin), asking(yes, abort=True)
    _say(
        commands.join(folder, files, output, config=config, store=store, listen=listen, choice=choice, confirm=confirm)
    )


@main.command()
@federation_dir
@json_option
def status(folder: Path, as_json: bool) -> None:
    """Show the servers, training, requests, participants and proposals. Exits with 3 while something holds them up."""
    from gateway.observe.status import exit_status
    from network.org.status import render, status_of

    found = status_of(folder)
    show(found, render(found), as_json)
    click.get_current_context().exit(exit_status(found))


@main.command()
@federation_dir
@click.argument("files", type=existing_file, nargs=-1)
@click.option("--without", metavar="NAME", multiple=True, help="For the operator: who leaves or is gone. Repeatable.")
@click.option("--from", "old_folder", type=existing_folder, help="The old folder, if --dir has new keys.")
@click.option("--listen", metavar="ADDR", help="Where this host's servers listen.  [default: as before, or all]")
@runtime_option
@fabric_bin_option
@click.option("-o", "--output", type=new_file, help="The file to write.  [default: federation.handover, NAME.farewell]")
@yes_option
def succeed(
    folder: Path,
    files: tuple[Path, ...],
    without: tuple[str, ...],
    old_folder: Path | None,
    listen: str | None,
    runtime: str | None,
    fabric_bin: Path | None,
    output: Path | None,
    yes: bool,
) -> None:
    """Carry the federation on to a new ledger, with other organisations, keys or orderers.

    The operator gives the cards that are new, and the others give the handover that it sends back.
    """
    from network.org import commands
    from network.runtime.runtimes import Choice

    stop_on_signals()
    choice, confirm = Choice(runtime, fabric_bin), asking(yes, abort=True)
    _say(
        commands.succeed_ledger(
            folder, files, output, old_folder=old_folder, without=without, listen=listen, choice=choice, confirm=confirm
        )
    )


@main.command()
@federation_dir
@click.option("-o", "--output", type=new_file, required=True, help="The file to write.")
def backup(folder: Path, output: Path) -> None:
    """Back up this folder's keys and ledger, while it runs. The store is not in it."""
    from network.org import commands

    stop_on_signals()
    _say(commands.back_up(folder, output))


@main.command()
@federation_dir
@click.argument("file", type=existing_file)
def restore(folder: Path, file: Path) -> None:
    """Unpack a backup into a new folder. `fabric-up` then catches up with the others, or says why it cannot."""
    from network.org import commands

    stop_on_signals()
    _say(commands.restore(folder, file))


main.add_command(invite)


@main.command()
@federation_dir
@click.argument("ticket", type=existing_file, required=False)
@click.option("-o", "--output", type=new_file, help="The approval to write.  [default: beside the ticket]")
@yes_option
def countersign(folder: Path, ticket: Path | None, output: Path | None, yes: bool) -> None:
    """Approve an invite's TICKET; with none, go through what the other organisations have proposed."""
    from network.org import commands

    if ticket:
        _say(commands.countersign_ticket(folder, ticket, output, asking(yes, abort=True)))
    else:
        _say(commands.countersign_proposals(folder, asking(yes, abort=False)))


@main.command()
@federation_dir
@yes_option
def upgrade(folder: Path, yes: bool) -> None:
    """Agree to the next version of the rules, which comes into force once every organisation has."""
    from network.org import commands

    _say(commands.upgrade_rules(folder, asking(yes, abort=True)))


@main.command()
@federation_dir
@click.argument("which", metavar="ID")
@click.option("--auditor", is_flag=True, help="ID is an auditor that this organisation invited or countersigned.")
@yes_option
def revoke(folder: Path, which: str, auditor: bool, yes: bool) -> None:
    """Revoke a participant, which takes two organisations, or an auditor."""
    from network.org import commands

    _say(commands.revoke(folder, which, auditor, asking(yes, abort=True)))


@main.command()
@federation_dir
@click.option(
    "--to-round", type=click.IntRange(0, 2**32 - 1), required=True, metavar="K", help="0 is the initial model."
)
@yes_option
def rollback(folder: Path, to_round: int, yes: bool) -> None:
    """Agree to go back to an earlier round's model, which happens once every organisation has."""
    from network.org import commands

    _say(commands.roll_back(folder, to_round, asking(yes, abort=True)))


@main.command()
@federation_dir
@click.argument("which", metavar="ID")
@yes_option
def erase(folder: Path, which: str, yes: bool) -> None:
    """Ask for the erasure of a site that can no longer ask. It takes two organisations, and cannot be undone."""
    from network.org import commands

    _say(commands.erase_site(folder, which, asking(yes, abort=True)))


@main.command()
@federation_dir
@click.option(
    "--msp", "msps", type=existing_folder, multiple=True, help="On a network that existed: a renewed identity."
)
def renew(folder: Path, msps: tuple[Path, ...]) -> None:
    """Renew this folder's certificates, and restart the servers that use them."""
    from network.org import renewal

    stop_on_signals()
    _say(renewal.renew(folder, msps))
