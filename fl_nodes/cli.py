"""The `fl-node` command, which a site runs."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from fl_core.terminal.command import (
    Group,
    dir_option,
    existing_file,
    force_option,
    json_option,
    log_format_option,
    new_file,
    pretrained_option,
    show,
)
from fl_nodes.options import setup_from, setup_options

node_dir = dir_option("node", "The node's folder, which holds its keys.")
invite_option = click.option("--invite", type=existing_file, help="The operator's invite. Needed only until enrolled.")
request_option = click.option("--request", "prefix", default="", metavar="ID", help="Which request, if not the latest.")


def _asking(yes: bool) -> Callable[[str], None]:
    def confirm(question: str) -> None:
        if not yes:
            click.confirm(question, abort=True, err=True)

    return confirm


@click.group(cls=Group)
def main() -> None:
    """A participant: it trains on this site's data, checks its proofs, and can leave and be forgotten."""


@main.command()
@node_dir
@invite_option
@setup_options
@click.option("--until-done", is_flag=True, help="Exit when training ends instead of staying available.")
@log_format_option
def start(folder: Path, invite: Path | None, until_done: bool, log_format: str, **options: Any) -> None:
    """Enrol if need be, then train whenever selected, until stopped. The setup is remembered."""
    from fl_core.terminal.logs import start_logging
    from fl_core.terminal.signals import until_stopped
    from fl_nodes.commands.start import run_node

    say = start_logging(log_format, "node", click.echo)
    with until_stopped() as stopped:
        run_node(folder, invite=invite, until_done=until_done, say=say, **options)
    if stopped.is_set():
        say("stopped; `fl-node start` carries on from here")
        sys.exit(3 if until_done else 0)


@main.command()
@node_dir
@invite_option
@setup_options
@json_option
def check(folder: Path, invite: Path | None, as_json: bool, **options: Any) -> None:
    """Read the data, try one step and test the connection. It sends nothing and changes nothing."""
    from fl_nodes.commands import preflight
    from fl_nodes.journal import NodeFolder

    found = preflight.check(NodeFolder(folder), invite, setup_from(options))
    show(preflight.facts(found), preflight.render(found), as_json)
    sys.exit(preflight.exit_status(found))


@main.command()
@node_dir
@setup_options
@json_option
def evaluate(folder: Path, as_json: bool, **options: Any) -> None:
    """Score the current model on the data's test or validation part, or on all of --data. It stays here."""
    from fl_nodes.commands.evaluate import evaluate, render
    from fl_nodes.journal import NodeFolder

    found = evaluate(NodeFolder(folder), setup_from(options))
    show(found, render(found), as_json)


@main.command()
@node_dir
@json_option
def status(folder: Path, as_json: bool) -> None:
    """Show what this node has done, from its own folder."""
    from fl_nodes.commands.status import render, status_of
    from fl_nodes.journal import NodeFolder

    found = status_of(NodeFolder(folder))
    show(found, render(found), as_json)


@main.command()
@node_dir
@click.option("--round", "number", type=click.IntRange(1, 2**32 - 1), required=True)
@json_option
def verify(folder: Path, number: int, as_json: bool) -> None:
    """Prove that this node's update is in a round's model. Exit 1 if it is not."""
    from fl_nodes.client.session import connected
    from fl_nodes.inclusion import verify_round
    from fl_nodes.journal import NodeFolder

    with connected(NodeFolder(folder)) as member:
        found = verify_round(member, number)
    result = {"round": number, "included": found.included, "detail": found.text, "proof": found.proof.hex()}
    proof = f"\nproof ({len(found.proof)} bytes): {found.proof.hex()}" if found.proof else ""
    show(result, f"round {number}: {found.text}{proof}", as_json)
    sys.exit(0 if found.included else 1)


@main.command("export-claim")
@node_dir
@click.option("--for", "claimant", required=True, metavar="NAME", help="Who is to get the reward.")
@click.option("-o", "--output", type=new_file, required=True, help="The file to write.")
def export_claim(folder: Path, claimant: str, output: Path) -> None:
    """Write a signed statement of the rounds that this node contributed to."""
    from fl_core.messages import armour
    from fl_nodes.commands.export_claim import make_claim
    from fl_nodes.journal import NodeFolder

    claim, rounds = make_claim(NodeFolder(folder), claimant)
    armour.save(output, claim)
    click.echo(f"Wrote {output}, for {rounds} rounds, which `audit verify --claim` checks. It gives up the pseudonym.")


@main.command("export-model")
@node_dir
@click.option("-o", "--output", type=new_file, required=True, help="The safetensors file to write.")
@pretrained_option
@force_option
def export_model(folder: Path, output: Path, pretrained: bool, force: bool) -> None:
    """Write the current model, checked against the ledger."""
    from fl_nodes.commands import start as command
    from fl_nodes.journal import NodeFolder

    click.echo(command.export_model(NodeFolder(folder), output, force, pretrained=pretrained))


@main.command()
@node_dir
@click.option("--now", is_flag=True, help="Skip the watermark. The verdict then rests on lineage alone.")
@click.option(
    "--minutes",
    type=click.FloatRange(0, 60 * 24 * 30),
    default=60,
    show_default=True,
    help="The longest that marking may take.",
)
@click.option(
    "--records", type=existing_file, help="Erase only these records, and stay. One file, row or position a line."
)
@click.option("--mark", is_flag=True, help="With --records, watermark the model first, as a full erasure does.")
@click.option("-o", "--output", type=new_file, help="Write the request for `audit record` instead of sending it.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@json_option
def leave(
    folder: Path,
    now: bool,
    minutes: float,
    records: Path | None,
    mark: bool,
    output: Path | None,
    yes: bool,
    as_json: bool,
) -> None:
    """Watermark the model, then ask to be erased from it. This cannot be undone."""
    from fl_nodes.commands import leave as command
    from fl_nodes.journal import NodeFolder

    if now and mark:
        raise click.UsageError("--now skips the watermark that --mark asks for; give one of them")

    def say(line: str) -> None:
        click.echo(line, err=as_json)

    seconds = 0 if now else 60 * minutes
    which = command.leave(NodeFolder(folder), records, seconds, output, _asking(yes), say, mark=mark).hex()
    told = f"is in {output}; give it to an auditor for `audit record`" if output else "is on the ledger"
    text = f"Erasure request {which} {told}.\nCheck on it with `fl-node verify-unlearning`."
    show({"request": which, "recorded": output is None}, text, as_json)


@main.command()
@node_dir
@click.option("--invite", type=existing_file, help="Any invite to the successor, if its gateway is a new one.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def follow(folder: Path, invite: Path | None, yes: bool) -> None:
    """Agree to a successor of the federation's ledger that not every old organisation has signed."""
    from fl_nodes.commands.follow import follow
    from fl_nodes.journal import NodeFolder

    follow(NodeFolder(folder), invite, _asking(yes), click.echo)


@main.command("export-erased")
@node_dir
@click.option("-o", "--output", type=new_file, required=True, help="The file to write.")
def export_erased(folder: Path, output: Path) -> None:
    """Write what was erased here, for a restored or a new folder of this site."""
    from fl_nodes.commands import erased_records
    from fl_nodes.journal import NodeFolder

    count = erased_records.export_erased(NodeFolder(folder), output)
    click.echo(f"Wrote {output}, for {count:,} records. It can tell who they are, so keep it as you keep the data.")


@main.command("import-erased")
@node_dir
@click.argument("files", nargs=-1, type=existing_file)
@click.option("--yes", is_flag=True, help="Do not ask about a request that commits to no list.")
def import_erased(folder: Path, files: tuple[Path, ...], yes: bool) -> None:
    """Give this node the records that were erased without it: .erased files, or the lists that `leave` had."""
    from fl_nodes.commands import erased_records
    from fl_nodes.journal import NodeFolder

    erased_records.import_erased(NodeFolder(folder), files, _asking(yes), click.echo)


@main.command("verify-unlearning")
@node_dir
@request_option
@click.option("-o", "--output", type=new_file, help="Write the test for `audit record` instead of sending it.")
@json_option
def verify_unlearning(folder: Path, prefix: str, output: Path | None, as_json: bool) -> None:
    """Test the unlearned model for the watermark, once, and show the ledger's verdict."""
    from chaincode.verdict_text import facts
    from fl_nodes.client.session import connected
    from fl_nodes.commands import verify_unlearning as command
    from fl_nodes.journal import NodeFolder

    with connected(NodeFolder(folder)) as member:
        checked = command.check(member, command.signed_erasure(member.folder, prefix), output)
    show(facts(checked.answer), command.render(checked), as_json)
    sys.exit(checked.exit_status)


@main.command("export-probes")
@node_dir
@request_option
@click.option("-o", "--output", type=new_file, required=True, help="The file to write.")
def export_probes(folder: Path, prefix: str, output: Path) -> None:
    """Write the probes, so that an auditor can repeat the test with `audit recheck`."""
    from fl_core.messages import armour
    from fl_nodes.commands import verify_unlearning as command
    from fl_nodes.journal import NodeFolder

    probes = command.probe_file(command.signed_erasure(NodeFolder(folder), prefix))
    armour.save(output, probes)
    care = "hold nothing of this site's records" if probes.seeded else "are made from its records, so send it privately"
    click.echo(f"Wrote {output}. The probes {care}.")
