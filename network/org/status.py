"""Reports how the federation stands, as one organisation's host sees it (`fl-org status`)."""

from pathlib import Path
from typing import Any

from chaincode.governance.founding import federation_id, pinned_hash
from fl_core.base.clock import now_ms
from fl_core.base.errors import Unavailable
from fl_core.ledger.consortium import expiry
from fl_core.ledger.consortium.folder import Consortium
from gateway.federation.administrators import administrators_of
from gateway.federation.charter import charter_in, founding_in, is_founded, load_own
from gateway.federation.labels import labels_of
from gateway.federation.participants import standing
from gateway.observe.checkup import Checkup
from gateway.observe.snapshot import Summary
from gateway.observe.status import rows_of, table
from network.governance import founding_daemon, proposals, upgrade
from network.governance.terms import fingerprint
from network.org import countersigned_auditors, revoke_auditor

_NOT_FOUNDED = "It has not been founded yet. That goes on by itself while `fabric-up` has the servers running."


def status_of(folder: Path) -> dict[str, Any]:
    consortium = load_own(folder)
    founding = None if consortium.single_party else founding_in(folder)
    charter = founding.charter if founding else charter_in(folder)
    found: dict[str, Any] = {
        "organisations": consortium.own,
        "federation": federation_id(charter).hex(),
        "genesis": pinned_hash(charter).hex(),
        "fingerprints": {card.member.name: fingerprint(card) for card in founding.cards} if founding else {},
        "founded": is_founded(folder),
        "waiting_for": founding_daemon.waiting_for(folder),
        "certificates_until": f"{min(expiry.expiry_of(each.certificate) for each in expiry.held(consortium)):%Y-%m-%d}",
        "warnings": expiry.warnings(consortium),
    }
    if not found["founded"]:
        return found
    seen = Checkup(consortium, gateway=True).look()
    found |= seen.facts() | {"trouble": seen.holding_up}
    try:
        if not seen.troubles.get((consortium.own[0], "peer")):  # or it might be waited for in vain
            found |= _on_ledger(consortium)
            found["warnings"] += upgrade.notes_on(seen.releases, found["rules_version"])
    except Unavailable as problem:
        found["trouble"] = found["trouble"] or str(problem)
    return found


def _on_ledger(consortium: Consortium) -> dict[str, Any]:
    with administrators_of(consortium) as administrators, administrators.mirror.reading() as state:
        mirror = administrators.mirror
        return Summary(consortium, mirror, now_ms).now() | {
            "participants": {each.id.hex(): standing(each) for each in state.participants.all()},
            "labels": {who.hex(): label for who, label in labels_of(consortium, state).items()},
            "auditors": {
                each.id: f"invited until {each.expires:%Y-%m-%d}" if each.is_member_of(mirror.channel) else "revoked"
                for each in revoke_auditor.invited(consortium)
            }
            | {
                which: countersigned_auditors.standing(consortium, state, access)
                for which, access in countersigned_auditors.countersigned(consortium).items()
            },
            "proposals": [f"{each.text} (agreed by {', '.join(each.agreed)})" for each in proposals.proposals(state)],
        }


def render(found: dict[str, Any]) -> str:
    labels = {who: f" ({label})" for who, label in found.get("labels", {}).items()}
    lines = [
        f"{' and '.join(found['organisations'])}, in federation {found['federation']}",
        f"Genesis hash, as nodes show it: {found['genesis']}",
        *(f"Organisation {name}: fingerprint {each}" for name, each in found["fingerprints"].items()),
        f"This folder's certificates last until {found['certificates_until']}.",
        table(rows_of(found)) if found["founded"] else _NOT_FOUNDED,
        f"Waiting for {found['waiting_for']}" if found["waiting_for"] and "model" not in found else "",
        *(f"Participant {who}{labels.get(who, '')}: {state}" for who, state in found.get("participants", {}).items()),
        *(f"Auditor {who}: {state}" for who, state in found.get("auditors", {}).items()),
        *(f"Proposed: {each}" for each in found.get("proposals", ())),
        *(f"warning: {each}" for each in found["warnings"]),
    ]
    return "\n".join(filter(None, lines))
