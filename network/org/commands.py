"""Carries out the `fl-org` commands. Each function returns the lines to print, which end with the next command."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from google.protobuf.message import Message

from chaincode.governance.founding import federation_id
from fl_core.base.clock import stamp
from fl_core.base.errors import BadInput
from fl_core.base.transport import is_loopback
from fl_core.ledger.consortium.folder import Consortium
from fl_core.messages import armour
from fl_core.messages.generated.audit_pb2 import AuditorInvite
from fl_core.messages.generated.node_pb2 import Invite
from fl_core.messages.generated.organisations_pb2 import InviteTicket
from gateway.federation.charter import charter_in
from gateway.federation.invites import sites
from gateway.federation.invites.auditors import auditor_id, auditor_invite
from network import lifecycle
from network.governance import proposals
from network.governance.proposals import Confirm
from network.governance.terms import fingerprint
from network.messages import dir_option_for, render_up
from network.org import cards, join_founding, revoke_auditor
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
            _require_new(output)
        founding = join_founding.propose(folder, files, config, store, listen, confirm)
        _save(output, founding)
        said = [f"Send {output} to the other organisations, for their `fl-org join`."]
    elif len(files) > 1 or store or output:
        raise BadInput("only the operator gives cards, --store and -o; give the one file that it sent you")
    else:
        founding = join_founding.accept(folder, files[0], listen, confirm)
    outcome = lifecycle.up(folder, listen=listen, choice=choice)
    return [f"Federation: {federation_id(founding.charter).hex()}", *said, render_up(folder, outcome)]


def invite_site(folder: Path, output: Path, days: float) -> list[str]:
    consortium = lifecycle.load_own(folder)
    _require_new(output)
    if consortium.single_party:
        return _write_invite(output, sites.make_invites(consortium, 1, days)[0])
    whom = "another organisation" if consortium.holds(consortium.operator) else consortium.operator
    return _write_ticket(folder, output, sites.begin_invite(consortium, days), whom)


def invite_auditor(folder: Path, output: Path, updates: bool, days: float) -> list[str]:
    consortium = lifecycle.load_own(folder)
    charter_in(folder)
    _require_new(output)
    if updates and not consortium.single_party:
        return _write_ticket(folder, output, sites.begin_auditor_invite(consortium, days), "another organisation")
    return _write_invite(output, auditor_invite(consortium, consortium.own[-1], updates, days))


def finish_invite(folder: Path, approval: Path, output: Path) -> list[str]:
    consortium, ticket = lifecycle.load_own(folder), armour.load(approval, InviteTicket)
    _require_new(output)
    said = _write_invite(output, sites.finish_invite(consortium, ticket))
    sites.forget_secret(consortium, ticket)
    return said


def _write_ticket(folder: Path, output: Path, ticket: InviteTicket, whom: str) -> list[str]:
    armour.save(output, ticket)
    return [
        f"Wrote {output}, a ticket that holds no secret. Send it to {whom}, which runs:",
        f"  fl-org countersign {_name(output)} -o {_name(output, '.approval')}",
        "Next, with its answer:",
        f"  fl-org invite{dir_option_for(folder)} {_name(output, '.approval')} -o {_name(output, '.invite')}",
    ]


def _write_invite(output: Path, invite: Invite | AuditorInvite) -> list[str]:
    armour.save(output, invite)
    if isinstance(invite, AuditorInvite):
        return [
            f"Wrote {output}, for auditor {auditor_id(invite.certificate)}. Send it privately. There:",
            f"  audit join --invite {_name(output)}",
        ]
    caveat = ", which is loopback" if is_loopback(invite.address.rpartition(":")[0].strip("[]")) else ""
    return [
        f"Wrote {output}, for one site, to {invite.address}{caveat}. Send it privately. There:",
        f"  fl-node start --invite {_name(output)} --data PATH",
    ]


def countersign_ticket(folder: Path, file: Path, output: Path | None, confirm: Confirm) -> list[str]:
    consortium, ticket = _separate(folder), armour.load(file, InviteTicket)
    output = output or file.with_suffix(".approval")
    _require_new(output)
    signed, inviter = sites.countersign(consortium, ticket), ticket.approvals[0].organisation
    until = stamp(sites.check_ticket(consortium, ticket).expires_ms)
    wish = "one auditor fetch every site's updates" if ticket.for_auditor else "one site join"
    confirm(f"{inviter} asks to let {wish}, at any time until {until}. Have you agreed on which?")
    armour.save(output, signed)
    return [
        f"Wrote {output}. Send it back to {inviter}, which runs:",
        f"  fl-org invite {_name(output)} -o {_name(file, '.invite')}",
    ]


def countersign_proposals(folder: Path, agrees: Callable[[str], bool]) -> list[str]:
    return proposals.countersign(_separate(folder), agrees) or ["Nothing waits for this organisation's agreement."]


def revoke(folder: Path, which: str, auditor: bool, confirm: Confirm) -> list[str]:
    consortium = lifecycle.load_own(folder)
    charter_in(folder)
    if auditor:
        revoke_auditor.revoke_auditor(consortium, which, confirm)
        return [f"Auditor {which} is revoked. The peers and the gateway no longer answer it."]
    who, done = proposals.revoke_participant(consortium, which, confirm)
    if done:
        return [f"Participant {who} is revoked. It can still ask to be erased."]
    return [
        f"Proposed to revoke participant {who}. It takes effect when another organisation runs:",
        "  fl-org countersign",
    ]


def _separate(folder: Path) -> Consortium:
    consortium = lifecycle.load_own(folder)
    if consortium.single_party:
        raise BadInput(f"{folder} holds every organisation's keys, so there is nothing to countersign")
    charter_in(folder)
    return consortium


def _save(output: Path, message: Message) -> None:
    """Writes a new file, or accepts one with the same message, which a repeated command finds there."""
    with suppress(BadInput, FileNotFoundError):
        if armour.load(output, type(message)) == message:
            return
    _require_new(output)
    armour.save(output, message)


def _require_new(output: Path) -> None:
    if output.exists():
        raise BadInput(f"{output} exists; name another file with -o")


def _name(path: Path, suffix: str | None = None) -> str:
    return shlex.quote((path.with_suffix(suffix) if suffix else path).name)
