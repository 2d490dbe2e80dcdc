"""fl-node."""

import sys
from pathlib import Path

import click

from wire.command import Group, dir_option, existing_file, json_option, new_file, show

node_dir = dir_option("node", "The node's folder, which holds its keys.")
request_option = click.option("--request", "prefix", default="", metavar="ID", help="Which request, if not the latest.")


@click.group(cls=Group)
def main() -> None:
    """A participant: it trains on this site's data, checks its proofs, and can leave and be forgotten."""


@main.command()
@node_dir
@click.option("--invite", type=existing_file, help="The operator's invite. Needed only the first time.")
@click.option("--data", type=click.Path(exists=True, resolve_path=True), help="The training data. Remembered.")
@click.option("--device", help="auto, cpu, cuda or cuda:N. Remembered; at first, auto.")
@click.option("--until-done", is_flag=True, help="Exit when training ends instead of staying available.")
def start(folder: Path, invite: Path | None, data: str | None, device: str | None, until_done: bool) -> None:
    """Enrol if need be, then train whenever selected, until stopped."""
    from fl_nodes import node
    from fl_nodes.folder import NodeFolder
    from wire.node_pb2 import Setup

    node.start(NodeFolder(folder), invite, Setup(data=data, device=device), click.echo, until_done=until_done)


@main.command()
@node_dir
@json_option
def status(folder: Path, as_json: bool) -> None:
    """Show what this node has done, from its own folder."""
    from fl_nodes.folder import NodeFolder
    from fl_nodes.status import render, status_of

    found = status_of(NodeFolder(folder))
    show(found, render(found), as_json)


@main.command()
@node_dir
@click.option("--round", "number", type=click.IntRange(1, 2**32 - 1), required=True)
@json_option
def verify(folder: Path, number: int, as_json: bool) -> None:
    """Prove that this node's update is in a round's model. Exit 1 if it is not."""
    from fl_nodes.folder import NodeFolder
    from fl_nodes.inclusion import verify_round
    from fl_nodes.membership import connected

    with connected(NodeFolder(folder)) as member:
        found = verify_round(member, number)
    result = {"round": number, "included": found.included, "detail": found.text, "proof": found.proof.hex()}
    proof = f"\nproof ({len(found.proof)} bytes): {found.proof.hex()}" if found.proof else ""
    show(result, f"round {number}: {found.text}{proof}", as_json)
    sys.exit(0 if found.included else 1)


@main.command("export-model")
@node_dir
@click.option("-o", "--output", type=new_file, required=True, help="The safetensors file to write.")
def export_model(folder: Path, output: Path) -> None:
    """Write the current model, checked against the ledger."""
    from fl_nodes import node
    from fl_nodes.folder import NodeFolder

    click.echo(f"Wrote the model of round {node.export_model(NodeFolder(folder), output)} to {output}.")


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
@click.option("--records", type=existing_file, help="Erase only these records, and stay. One position a line, from 0.")
@click.option("-o", "--output", type=new_file, help="Write the request for `audit record` instead of sending it.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@json_option
def leave(
    folder: Path,
    now: bool,
    minutes: float,
    records: Path | None,
    output: Path | None,
    yes: bool,
    as_json: bool,
) -> None:
    """Watermark the model, then ask to be erased from it. This cannot be undone."""
    from fl_nodes import departure
    from fl_nodes.folder import NodeFolder

    def confirm(question: str) -> None:
        if not yes:
            click.confirm(question, abort=True, err=True)

    def say(line: str) -> None:
        click.echo(line, err=as_json)

    which = departure.leave(NodeFolder(folder), records, 0 if now else 60 * minutes, output, confirm, say).hex()
    told = f"is in {output}; give it to an auditor for `audit record`" if output else "is on the ledger"
    text = f"Erasure request {which} {told}.\nCheck on it with `fl-node verify-unlearning`."
    show({"request": which, "recorded": output is None}, text, as_json)


@main.command("verify-unlearning")
@node_dir
@request_option
@click.option("-o", "--output", type=new_file, help="Write the test for `audit record` instead of sending it.")
@json_option
def verify_unlearning(folder: Path, prefix: str, output: Path | None, as_json: bool) -> None:
    """Test the unlearned model for the watermark, once, and show the ledger's verdict."""
    from chaincode.explanation import exit_status, facts
    from fl_nodes import unlearning
    from fl_nodes.folder import NodeFolder
    from fl_nodes.membership import connected

    with connected(NodeFolder(folder)) as member:
        checked = unlearning.check(member, unlearning.signed_departure(member.folder, prefix), output)
    standing = checked.sight.standing
    show(facts(standing.request, standing.verdict), unlearning.render(checked), as_json)
    sys.exit(3 if checked.saved_to else exit_status(standing.verdict))


@main.command("export-probes")
@node_dir
@request_option
@click.option("-o", "--output", type=new_file, required=True, help="The file to write.")
def export_probes(folder: Path, prefix: str, output: Path) -> None:
    """Write the probes, so that an auditor can repeat the test with `audit recheck`."""
    from fl_nodes import unlearning
    from fl_nodes.folder import NodeFolder
    from wire import armour

    armour.save(output, unlearning.probe_file(unlearning.signed_departure(NodeFolder(folder), prefix)))
    click.echo(f"Wrote {output}. The probes are averages of this site's records, so send it privately.")
