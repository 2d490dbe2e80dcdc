"""Carries out `invite`, which is the same command under `fl-gateway` and `fl-org`.

Every organisation whose keys are in the folder signs. If that makes two signatures, as in a single party's folder, the
invite is written at once. If not, a ticket goes out to be countersigned, and the secrets wait here until it is back.
Each function returns the lines to print, which end with the next command.
"""

import json
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path

from fl_core.base.endpoints import split_address
from fl_core.base.errors import BadInput
from fl_core.base.files import require_new, write_private
from fl_core.base.transport import is_loopback
from fl_core.ledger.consortium.folder import Consortium
from fl_core.messages import armour
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.audit_pb2 import AuditorInvite, UpdateAccess
from fl_core.messages.generated.node_pb2 import Invite
from fl_core.messages.generated.organisations_pb2 import InviteTicket
from fl_core.messages.signing import decode, encode
from fl_core.terminal.command import dir_option_for
from gateway.federation import labels
from gateway.federation.charter import load_founded
from gateway.federation.folder import GATEWAY_FILE
from gateway.federation.invites import predecessors, sites
from gateway.federation.invites.approvals import check_ticket
from gateway.federation.invites.auditors import auditor_id, auditor_invite

_SITE_DAYS = 14


def invite_site(
    folder: Path,
    output: Path,
    days: float | None,
    label: str | None = None,
    predecessor: str | None = None,
    confirm: Callable[[str], object] = print,
) -> list[str]:
    """Begins a site's invite. With a `predecessor`, its new pseudonym is linked to that one."""
    consortium, who = _inviter(folder, output), b""
    _require_ticket_name(consortium, output)
    label = None if label is None else labels.check_label(label)
    if predecessor:
        who, consequences = predecessors.look_up(consortium, predecessor)
        confirm(f"{consequences}\nIs it the same site?")
    ticket, secrets = sites.draft(consortium, days or _SITE_DAYS, who)
    if label:
        labels.keep_label(consortium, decode(pb.Ticket, ticket.approvals[0].ticket.body).invite_key, label)
    return _advance(consortium, ticket, secrets, output)


def invite_auditor(folder: Path, output: Path, days: float | None, updates: bool, whose: str | None) -> list[str]:
    consortium = _inviter(folder, output)
    if updates:
        _require_ticket_name(consortium, output)
    invite = auditor_invite(consortium, whose or consortium.own[0], updates, days or 365)
    if not updates:
        return _write(output, invite)
    ticket = InviteTicket(approvals=invite.approvals, for_auditor=True)
    return _advance(consortium, ticket, {"invite": encode(invite)}, output)


def finish_invite(folder: Path, output: Path, approval: Path) -> list[str]:
    """Writes the invite whose ticket has come back countersigned, and forgets its secrets."""
    consortium, ticket = _inviter(folder, output), armour.load(approval, InviteTicket)
    waiting = _waiting(consortium, ticket)
    if not waiting.is_dir():
        raise BadInput("this ticket was not begun in this folder, or has been made into an invite already")
    if len(ticket.approvals) < 2:
        raise BadInput("this ticket still needs another organisation's `fl-org countersign`")
    said = _advance(consortium, ticket, {path.name: path.read_bytes() for path in waiting.iterdir()}, output)
    shutil.rmtree(waiting)
    return said


def typed(path: Path, suffix: str | None = None) -> str:
    """Returns a file's name as its receiver would type it, or the name with another suffix."""
    return shlex.quote((path.with_suffix(suffix) if suffix else path).name)


def _inviter(folder: Path, output: Path) -> Consortium:
    consortium = load_founded(folder)
    if not (folder / GATEWAY_FILE).exists():
        raise BadInput(f"{folder} has no {GATEWAY_FILE}; invite once the gateway has been started")
    require_new(output)
    return consortium


def _require_ticket_name(consortium: Consortium, output: Path) -> None:
    """Refuses to write a ticket under a name by which it would be taken for the invite."""
    if len(consortium.own) < 2 and output.suffix == ".invite":
        raise BadInput(
            "here that invite needs a second organisation's signature; "
            f"begin with a ticket, by `fl-org invite -o {typed(output, '.ticket')}` and the same options"
        )


def _advance(consortium: Consortium, ticket: InviteTicket, secrets: sites.Secrets, output: Path) -> list[str]:
    """Writes the invite if the ticket has its two signatures, and otherwise the ticket."""
    if len(ticket.approvals) < 2:
        return _send_out(consortium, ticket, secrets, output)
    if not ticket.for_auditor:
        return _write(output, sites.assemble(consortium, ticket, secrets))
    invite = decode(AuditorInvite, secrets["invite"])
    del invite.approvals[:]
    invite.approvals.extend(ticket.approvals)
    return _write(output, invite)


def _send_out(consortium: Consortium, ticket: InviteTicket, secrets: sites.Secrets, output: Path) -> list[str]:
    for name, secret in secrets.items():
        write_private(_waiting(consortium, ticket) / name, secret)
    armour.save(output, ticket)
    whom = "another organisation" if ticket.for_auditor or ticket.tls_certificate else consortium.operator
    approval, where = typed(output, ".approval"), dir_option_for(consortium.folder)
    return [
        f"Wrote {output}, a ticket that holds no secret. Send it to {whom}, which runs:",
        f"  fl-org countersign {typed(output)} -o {approval}",
        "Next, with its answer:",
        f"  fl-org invite{where} {approval} -o {typed(output, '.invite')}",
    ]


def _write(output: Path, invite: Invite | AuditorInvite) -> list[str]:
    armour.save(output, invite)
    if isinstance(invite, AuditorInvite):
        whom, there = f"auditor {auditor_id(invite.certificate)}", f"audit join --invite {typed(output)}"
        address = json.loads(invite.gateway)["address"]
    else:
        whom, there, address = "one site", f"fl-node start --invite {typed(output)} --data PATH", invite.address
    said = [f"Wrote {output}, for {whom}, to {address}. Send it privately. There:", f"  {there}"]
    if is_loopback(split_address(address)[0]):
        said.append("That address is loopback, so it works on this machine only. See --listen and --public-name.")
    return said


def _waiting(consortium: Consortium, ticket: InviteTicket) -> Path:
    """Returns the folder in which a ticket's secrets wait."""
    terms = check_ticket(consortium, ticket)
    name = terms.certificate if isinstance(terms, UpdateAccess) else terms.invite_key
    return consortium.home(consortium.own[0]) / "invites" / (name.hex() or "none")
