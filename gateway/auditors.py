"""Inviting an auditor. Any organisation can, from its own folder; the gateway and the ledger need not hear of it."""

import secrets

from ledger.consortium import MANIFEST, Consortium
from ledger.identity import Authority, key_pem, new_key
from wire.audit_pb2 import AuditorInvite
from wire.errors import BadInput

FORMAT = 1
GATEWAY_FILE = "gateway.json"
SEES_UPDATES = "updates"  # the unit of a certificate whose holder is given update files


def auditor_invite(consortium: Consortium, organisation: str, updates: bool, days: float) -> AuditorInvite:
    """The auditor's certificate lasts `days`."""
    folder = consortium.folder
    if not (consortium.home(organisation) / "ca").is_dir():
        raise BadInput(f"{folder} does not hold the keys of an organisation named {organisation!r}")
    if not (folder / GATEWAY_FILE).exists():
        raise BadInput(f"{folder} has no {GATEWAY_FILE}; invite auditors once the gateway has been started")
    key, units = new_key(), ["client", "auditor", *([SEES_UPDATES] if updates else [])]
    authority = Authority.load(consortium.home(organisation) / "ca")
    return AuditorInvite(
        format=FORMAT,
        manifest=(folder / MANIFEST).read_bytes(),
        genesis_block=consortium.genesis().SerializeToString(),
        gateway=(folder / GATEWAY_FILE).read_bytes(),
        organisation=organisation,
        certificate=authority.issue(key.public_key(), f"auditor {secrets.token_hex(4)}", units=units, days=days),
        key=key_pem(key),
    )
