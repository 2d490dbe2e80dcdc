"""The `audit` command."""

import sys
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fl_core.terminal.command import Group, existing_file, federation_dir, json_option, new_file, show

if TYPE_CHECKING:
    from fedwitness.audit.checks.sources import Sources

ROUND = click.IntRange(0, 2**32 - 1)
output_option = click.option("-o", "--output", type=new_file, required=True, help="The file to write.")
model_option = click.option(
    "--model",
    "--task",
    default="",
    metavar="FILE.py:NAME",
    help="The task's or the model's code, if it is not built in, to repeat tests.",
)
device_option = click.option("--device", default="cpu", show_default=True, help="auto, cpu, cuda or cuda:N.")


def evidence_options(command: Callable[..., None], *, offline: bool = True) -> Callable[..., None]:
    """Adds the options that say where the evidence is."""
    options = [
        federation_dir,
        click.option("--organisation", help="Whose auditor to be. By default, not the operator's."),
        click.option("--fresh", is_flag=True, help="Check every block again, and make that the new checkpoint."),
    ]
    if offline:
        options += [
            click.option("--bundle", type=existing_file, help="Read this evidence bundle, with no network."),
            click.option("--trust", type=existing_file, help="The bundle's trust file, from `audit trust`."),
            click.option("--checkpoint", type=new_file, help="Keep a bundle's checkpoint here, for the next audit."),
        ]
    for option in reversed(options):
        command = option(command)
    return command


def reads_ledger(command: Callable[..., None], *, offline: bool = False) -> Callable[..., None]:
    """Adds those options, and hands them to the command as `sources`."""

    @wraps(command)
    def with_sources(folder: Path, organisation: str | None, fresh: bool, **options: Any) -> None:
        from fedwitness.audit.checks.sources import Sources

        given = {name: options.pop(name, None) for name in ("bundle", "trust", "checkpoint")}
        command(Sources(folder, organisation, fresh, **given), **options)

    return evidence_options(with_sources, offline=offline)


reads_ledger_or_bundle = partial(reads_ledger, offline=True)


@click.group(cls=Group)
def main() -> None:
    """The auditor: it checks the ledger and its files, records for leavers, and writes evidence and reports.

    Exit status: 0 verified or done, 1 failed, 2 wrong usage or input, 3 could not tell.
    """


@main.command()
@click.option("--round", type=ROUND, help="Check this round, down to its model's bytes.")
@click.option("--request", metavar="ID", help="Check this erasure request, and give the verdict.")
@click.option("--all", "everything", is_flag=True, help="Check every round and every request.")
@click.option("--report", type=existing_file, help="Check this report against the ledger.")
@click.option("--claim", type=existing_file, help="Check this file from `fl-node export-claim`.")
@model_option
@device_option
@evidence_options
@json_option
def verify(everything: bool, as_json: bool, **options: Any) -> None:
    """Check the whole chain of blocks, and then one subject in depth."""
    from fedwitness.audit import verification

    if everything + sum(options[name] is not None for name in ("round", "request", "report", "claim")) != 1:
        raise click.UsageError("Give one of --round, --request, --all, --report and --claim.")
    conclusion = verification.verify(**options)
    show(conclusion.facts(), conclusion.render(), as_json)
    sys.exit(conclusion.exit_status)


@main.command()
@click.option("--overdue", is_flag=True, help="Only those that are past their deadline and unmet. Exit 1 if any are.")
@click.option("--due-within", type=click.IntRange(0, 36_500), metavar="DAYS", help="Those, and unmet ones due so soon.")
@reads_ledger_or_bundle
@json_option
def requests(sources: "Sources", overdue: bool, due_within: int | None, as_json: bool) -> None:
    """List the erasure requests, with their verdicts. `verify --request` checks one in depth."""
    from fedwitness.audit.actions.list_requests import list_requests

    listing = list_requests(sources, 0 if overdue and due_within is None else due_within)
    show([case.facts() for case in listing.cases], listing.text, as_json)
    sys.exit(listing.exit_status)


@main.command()
@click.argument("model", type=existing_file, required=False)
@click.option("--round", "number", type=ROUND, help="The model that this round made.")
@reads_ledger_or_bundle
@json_option
def lineage(sources: "Sources", model: Path | None, number: int | None, as_json: bool) -> None:
    """Show what a MODEL file, a round's model or the current one descends from, and whom it owes."""
    from fedwitness.audit.checks.lineage import lineage_of, render, round_of_file

    if model and number is not None:
        raise click.UsageError("Give a model file or --round, not both.")
    with sources.examination() as examination:
        number = round_of_file(examination, model) if model else number
        found = lineage_of(examination, examination.state.head.model_round if number is None else number)
    show(found, render(found), as_json)
    sys.exit(sources.exit_status)


@main.command()
@click.argument("file", type=existing_file)
@reads_ledger
@json_option
def record(sources: "Sources", file: Path, as_json: bool) -> None:
    """Put a leaver's request or test on the ledger without the gateway. FILE comes from `fl-node ... -o`."""
    from fedwitness.audit.evidence import filings

    received = filings.receive(sources.auditor, file)
    with sources.evidence() as evidence:
        filings.keep(received, evidence.state())
    obstacle, which = filings.submit(sources.auditor, received), received.request.hex()
    text = (
        f"NOT RECORDED: {obstacle}" if obstacle else f"Recorded. `audit verify --request {which}` shows how it stands."
    )
    show({"request": which, "recorded": not obstacle, "obstacle": obstacle or None}, text, as_json)
    sys.exit(3 if obstacle else 0)


@main.command()
@click.option("--request", metavar="ID", help="Repeat this request's test, with the probes in the store.")
@click.option("--probes", type=existing_file, help="Or with these, from `fl-node export-probes`.")
@model_option
@device_option
@click.option("--yes", is_flag=True, help="With --model, do not ask before recording that answers were false.")
@reads_ledger
@json_option
def recheck(
    sources: "Sources", request: str | None, probes: Path | None, model: str, device: str, yes: bool, as_json: bool
) -> None:
    """Repeat a leaver's test on the model's file, and record what that shows. Exit 1 if answers were false."""
    from fedwitness.audit.actions import recheck
    from fedwitness.audit.checks.repeat import Repeat

    if (request is None) == (probes is None):
        raise click.UsageError("Give one of --request and --probes.")
    with sources.evidence() as evidence:
        found = recheck.repeat_test(evidence, probes or str(request), model, device)
    if found.false_answers and model and not yes:
        click.confirm(recheck.CAUTION.format(found.false_answers), abort=True, err=True)
    recheck.record(sources.auditor, found)
    with sources.examination() as examination:
        case = examination.case_of(examination.request(found.request.hex()), Repeat(found.false_answers))
    said = f"{found.false_answers} signed answers are NOT" if found.false_answers else "The signed answers are"
    result = case.facts() | {"false_answers_found": found.false_answers}
    show(result, f"{said} the model's own. That is now on the ledger.\n{case.summary()}", as_json)
    sys.exit(1 if found.false_answers else 0)


@main.command()
@federation_dir
@click.option("--invite", type=existing_file, required=True, help="An organisation's invite for an auditor.")
def join(folder: Path, invite: Path) -> None:
    """Become an auditor, in a new folder on a host of your own."""
    from fedwitness.audit.actions import accept_invite

    auditor = accept_invite.join(folder, invite)
    click.echo(f"You audit for {auditor.organisation}, from {folder}. Next: `audit verify --all`.")
    click.echo(f"genesis {auditor.genesis.hex()} (compare it with another organisation's)")


@main.command()
@output_option
@click.option("--block", type=click.IntRange(0, 2**62), help="Vouch for this block, to check an older bundle.")
@reads_ledger
def trust(sources: "Sources", output: Path, block: int | None) -> None:
    """Write what is needed to check a bundle exported afterwards: the newest block's hash, and what no block shows."""
    from fedwitness.audit.evidence.load import vouch

    with sources.examination() as examination:
        vouched = vouch(examination.evidence, block, examination.unrecorded.filings)
    vouched.save(output)
    click.echo(f"Wrote {output}, for block {vouched.block}. Send it by another route than any bundle.")
    sys.exit(sources.exit_status)


@main.command()
@output_option
@click.option("--with-files", is_flag=True, help="Add the models and updates, so that rounds can be recomputed.")
@reads_ledger
@json_option
def export(sources: "Sources", output: Path, with_files: bool, as_json: bool) -> None:
    """Write an evidence bundle, which `audit verify --bundle` checks with no network."""
    from fedwitness.audit.actions.export import describe, export

    with sources.examination() as examination:
        exported = export(examination, output, with_files=with_files)
    show(vars(exported), describe(exported, output, with_files=with_files), as_json)
    sys.exit(3 if exported.unavailable else sources.exit_status)


def _range(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    first, dash, last = text.partition("-")
    return ROUND(first, parameter, context), ROUND(last if dash else first, parameter, context)


@main.command()
@click.option(
    "-o", "--output", "outputs", type=new_file, multiple=True, help="A .html, .pdf or .json file. Repeatable."
)
@click.option("--csv", type=click.Path(file_okay=False, path_type=Path), help="Also write the tables into this folder.")
@click.option("--request", metavar="ID", help="Report on this erasure request.")
@click.option("--rounds", metavar="A-B", callback=_range, help="Report on these rounds.")
@model_option
@device_option
@reads_ledger_or_bundle
def report(
    sources: "Sources",
    outputs: tuple[Path, ...],
    csv: Path | None,
    request: str | None,
    rounds: tuple[int, int] | None,
    model: str,
    device: str,
) -> None:
    """Verify the evidence and write a signed report of it: by default, of the whole federation."""
    from fedwitness.audit.checks import run
    from fedwitness.audit.checks.repeat import Repeater
    from fedwitness.audit.report import build

    if not (outputs or csv) or (request is not None and rounds):
        raise click.UsageError("Give -o FILE or --csv FOLDER, and at most one of --request and --rounds.")
    build.require_known_forms(outputs)
    reporter = build.Reporter(sources.auditor.identity, request, rounds)
    conclusion = run.verify(sources.evidence, reporter.examine, Repeater(model, device))
    click.echo(conclusion.render())
    if conclusion.is_sound:
        reporter.write(outputs, csv)
        click.echo(f"Wrote {', '.join(str(path) for path in (*outputs, csv) if path)}.")
    sys.exit(conclusion.exit_status)
