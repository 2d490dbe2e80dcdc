"""Carries out the `fl-org` commands. Each function returns the lines to print, which end with the next command."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from google.protobuf.message import Message

from chaincode.charters import charter_digest
from chaincode.governance.founding import federation_id
from fl_core.base.clock import stamp
from fl_core.base.errors import BadInput
from fl_core.base.files import require_new
from fl_core.ledger.consortium.folder import Consortium
from fl_core.messages import armour
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.audit_pb2 import UpdateAccess
from fl_core.messages.generated.organisations_pb2 import Farewell, Handover, InviteTicket
from fl_core.terminal.command import dir_option_for
from gateway.federation.administrators import administrators_of
from gateway.federation.charter import load_founded
from gateway.federation.invites import approvals, predecessors
from gateway.federation.invites.command import typed
from network import lifecycle
from network.governance import erasure, proposals, rollback, upgrade
from network.governance.proposals import Confirm
from network.governance.terms import fingerprint
from network.messages import render_up
from network.org import backup, cards, countersigned_auditors, join_founding, revoke_auditor, succeed
from network.runtime.runtimes import Choice


def init(folder: Path, wishes: cards.InitOptions, output: Path | None) -> list[str]:
    card, where = cards.init(folder, wishes), dir_option_for(folder)
    said = [
        f"{wishes.name}'s keys are in {folder}. Back that folder up, and send it to nobody.",
        f"Fingerprint: {fingerprint(card)}",
        f"Open these ports to the others: {', '.join(cards.ports_to_open(folder, card))}",
    ]
    if card.operator:
        return [
            *said,
            "\nNext, with the other organisations' cards:",
            f"  fl-org join{where} --store s3://BUCKET/PREFIX NAME.card ...",
        ]
    output = output or Path(f"{wishes.name}.card")
    _save(output, card)
    return [
        *said,
        f"\nSend {output} to the operator, and tell it the fingerprint by another way. Next, with its answer:",
        f"  fl-org join{where} federation.founding",
    ]


def join(
    folder: Path,
    files: Sequence[Path],
    output: Path | None,
    *,
    config: Path | None,
    store: str | None,
    listen: str | None,
    choice: Choice,
    confirm: Confirm,
) -> list[str]:
    said = []
    if cards.own_card(folder).operator:
        output = output or Path("federation.founding")
        if not Consortium.exists(folder):
            require_new(output)
        founding = join_founding.propose(folder, files, config, store, listen, confirm)
        _save(output, founding)
        said = [f"Send {output} to the other organisations, for their `fl-org join`."]
    elif len(files) > 1 or store or output:
        raise BadInput("only the operator gives cards, --store and -o; give the one file that it sent you")
    else:
        founding = join_founding.accept(folder, files[0], listen, confirm)
    outcome = lifecycle.up(folder, listen=listen, choice=choice)
    return [f"Federation: {federation_id(founding.charter).hex()}", *said, render_up(folder, outcome)]


def succeed_ledger(
    folder: Path,
    files: Sequence[Path],
    output: Path | None,
    *,
    old_folder: Path | None,
    without: Sequence[str],
    listen: str | None,
    choice: Choice,
    confirm: Confirm,
) -> list[str]:
    """Proposes a successor, signs one, or records a leaver's signature, by the kind of file that it is given."""
    given = [kind for kind in (Handover, Farewell) if any(armour.holds(file, kind) for file in files)]
    if given and (len(files) > 1 or without):
        raise BadInput("only the operator gives cards and --without; give the one file that you were sent")
    if Farewell in given:
        consent = armour.load(files[0], Farewell).consent
        with administrators_of(load_founded(folder)) as administrators:
            administrators.agree("consent", consent)
        return [f"{consent.organisation}'s signature on this successor is on the ledger."]
    said = []
    if not given:
        output = output or Path("federation.handover")
        require_new(output)
        handover = succeed.propose(succeed.Place.at(folder, old_folder), files, without, listen, confirm)
        _save(output, handover)
        said = [f"Send {output} to the other organisations, old and new, for their `fl-org succeed`."]
    else:
        handover = armour.load(files[0], Handover)
        is_new = not succeed.has_accepted(folder, handover)
        farewell = succeed.accept(succeed.Place.at(folder, old_folder), handover, listen, confirm) if is_new else None
        if farewell:
            output = output or Path(f"{farewell.organisation}.farewell")
            _save(output, Farewell(consent=farewell))
            return [
                f"{farewell.organisation}'s servers are stopped. Send {output} to the operator, which runs:",
                f"  fl-org succeed {typed(output)}",
            ]
    outcome = lifecycle.up(folder, listen=listen, choice=choice)
    return [f"Successor: {charter_digest(handover.founding.charter).hex()}", *said, render_up(folder, outcome)]


def back_up(folder: Path, output: Path) -> list[str]:
    backup.back_up(folder, output)
    return [
        f"Wrote {output}. It holds this folder's keys, so keep it as you keep the folder.",
        "It holds no update and no trained model. Those are in the store alone, where an erasure can reach them.",
    ]


def restore(folder: Path, file: Path) -> list[str]:
    consortium, made = backup.restore(folder, file)
    start = "fabric-up" if consortium.kind == "fabric" else "fl-gateway serve --embedded"
    said = [f"Restored {' and '.join(consortium.own)} in {folder}, as of {made}."]
    if not consortium.others:
        said.append("No other organisation has a copy, so anything later is lost. Nodes file lost requests again.")
    return [*said, "\nNext:", f"  {start}{dir_option_for(folder)}"]


def countersign_ticket(folder: Path, file: Path, output: Path | None, confirm: Confirm) -> list[str]:
    consortium, ticket = load_founded(folder), armour.load(file, InviteTicket)
    output = output or file.with_suffix(".approval")
    require_new(output)
    signed, inviter = approvals.countersign(consortium, ticket), ticket.approvals[0].organisation
    terms = approvals.check_ticket(consortium, ticket)
    wish = "one auditor fetch every site's updates" if ticket.for_auditor else "one site join"
    asked = f"{inviter} asks to let {wish}, at any time until {stamp(terms.expires_ms)}."
    if isinstance(terms, pb.Ticket) and terms.predecessor:
        _, consequences = predecessors.look_up(consortium, terms.predecessor.hex())
        confirm(f"{asked}\n{consequences}\nIs it the same site?")
    else:
        confirm(f"{asked} Have you agreed on which?")
    said = []
    if isinstance(terms, UpdateAccess):
        which = countersigned_auditors.remember(consortium, terms, inviter)
        said.append(f"`fl-org revoke --auditor {which}` takes this approval back.")
    armour.save(output, signed)
    return [
        *said,
        f"Wrote {output}. Send it back to {inviter}, which runs:",
        f"  fl-org invite {typed(output)} -o {typed(file, '.invite')}",
    ]


def countersign_proposals(folder: Path, agrees: Callable[[str], bool]) -> list[str]:
    return proposals.countersign(load_founded(folder), agrees) or ["Nothing waits for this organisation's agreement."]


def upgrade_rules(folder: Path, confirm: Confirm) -> list[str]:
    return upgrade.upgrade(load_founded(folder), confirm)


def roll_back(folder: Path, to_round: int, confirm: Confirm) -> list[str]:
    return rollback.rollback(load_founded(folder), to_round, confirm)


def erase_site(folder: Path, which: str, confirm: Confirm) -> list[str]:
    return erasure.erase(load_founded(folder), which, confirm)


def revoke(folder: Path, which: str, auditor: bool, confirm: Confirm) -> list[str]:
    consortium = load_founded(folder)
    which = which.strip().lower()
    if auditor and which in countersigned_auditors.countersigned(consortium):
        countersigned_auditors.withdraw(consortium, which, confirm)
        return [f"The approval for auditor {which} is withdrawn. Only its own organisation can shut it out altogether."]
    if auditor:
        revoke_auditor.revoke_auditor(consortium, which, confirm)
        return [f"Auditor {which} is revoked. The peers and the gateway no longer answer it."]
    who, done = proposals.revoke_participant(consortium, which, confirm)
    if done:
        return [
            f"Participant {who} is revoked. Its updates stay until it asks to be erased, or `fl-org erase` does.",
            f"If the site comes back, invite it with `--predecessor {who}`.",
        ]
    return [
        f"Proposed to revoke participant {who}. It takes effect when another organisation runs:",
        "  fl-org countersign",
    ]


def _save(output: Path, message: Message) -> None:
    """Writes a new file, or accepts one with the same message, which a repeated command finds there."""
    with suppress(BadInput, FileNotFoundError):
        if armour.load(output, type(message)) == message:
            return
    require_new(output)
    armour.save(output, message)
