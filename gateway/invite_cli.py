"""The command `invite`, which `fl-gateway` and `fl-org` share."""

from pathlib import Path

import click

from fl_core.terminal.agreeing import asking, yes_option
from fl_core.terminal.command import Command, existing_file, federation_dir, new_file


@click.command(cls=Command)
@federation_dir
@click.argument("approval", type=existing_file, required=False)
@click.option("-o", "--output", type=new_file, required=True, help="The file to write. An invite is a secret.")
@click.option(
    "--days",
    type=click.FloatRange(0, 3650, min_open=True),
    help="How long it may be used.  [default: 14; for an auditor, 365]",
)
@click.option("--auditor", is_flag=True, help="Invite an auditor. Without --updates, that takes no second signature.")
@click.option("--updates", is_flag=True, help="Let that auditor fetch update files, to recompute rounds.")
@click.option("--organisation", help="Whose auditor, if the folder holds several organisations' keys.")
@click.option(
    "--predecessor", metavar="ID", help="The participant that this site was before it lost its folder or key."
)
@click.option("--label", help="Your name for the site, which status shows. It stays in this folder.")
@yes_option
def invite(
    folder: Path,
    approval: Path | None,
    output: Path,
    days: float | None,
    auditor: bool,
    updates: bool,
    organisation: str | None,
    predecessor: str | None,
    label: str | None,
    yes: bool,
) -> None:
    """Write an invite that one site can use once, or one for an auditor.

    Where it needs another organisation's signature, write a ticket for that; given its APPROVAL, write the invite.
    """
    from gateway.federation.invites import command

    if ((updates or organisation) and not auditor) or (approval and (auditor or days)):
        raise click.UsageError("--updates and --organisation go with --auditor, and an APPROVAL with -o alone")
    if (predecessor or label) and (auditor or approval):
        raise click.UsageError("--predecessor and --label are for a site's new invite")
    if approval:
        said = command.finish_invite(folder, output, approval)
    elif auditor:
        said = command.invite_auditor(folder, output, days, updates, organisation)
    else:
        said = command.invite_site(folder, output, days, label, predecessor, asking(yes, abort=True))
    click.echo("\n".join(said))
