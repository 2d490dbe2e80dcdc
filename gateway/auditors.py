"""Inviting an auditor. Any organisation can, from its own folder; the gateway and the ledger need not hear of it."""

import secrets
from pathlib import Path

from cryptography import x509

from ledger.consortium import MANIFEST, Consortium
from ledger.identity import Authority, key_pem, name_of, new_key
from wire.audit_pb2 import AuditorInvite
from wire.errors import BadInput
from wire.files import write_private

FORMAT = 1
GATEWAY_FILE = "gateway.json"
SEES_UPDATES = "updates"  # the unit of a certificate whose holder is given update files


def auditor_id(certificate: bytes) -> str:
    return name_of(x509.load_pem_x509_certificate(certificate)).removeprefix("auditor ")


def invited_by(consortium: Consortium, organisation: str) -> Path:
    """Where the certificates are kept, so that they can be revoked."""
    return consortium.home(organisation) / "auditors"


def auditor_invite(consortium: Consortium, organisation: str, updates: bool, days: float) -> AuditorInvite:
    """The auditor's certificate lasts `days`."""
    folder = consortium.folder
    if not (consortium.home(organisation) / "ca").is_dir():
        raise BadInput(f"{folder} does not hold the keys of an organisation named {organisation!r}")
    if not (folder / GATEWAY_FILE).exists():
        raise BadInput(f"{folder} has no {GATEWAY_FILE}; invite auditors once the gateway has been started")
    key, units = new_key(), ["client", "auditor", *([SEES_UPDATES] if updates else [])]
    authority = Authority.load(consortium.home(organisation) / "ca")
    certificate = authority.issue(key.public_key(), f"auditor {secrets.token_hex(4)}", units=units, days=days)
    write_private(invited_by(consortium, organisation) / f"{auditor_id(certificate)}.pem", certificate)
    return AuditorInvite(
        format=FORMAT,
        manifest=(folder / MANIFEST).read_bytes(),
        genesis_block=consortium.genesis().SerializeToString(),
        gateway=(folder / GATEWAY_FILE).read_bytes(),
        organisation=organisation,
        certificate=certificate,
        key=key_pem(key),
    )
