"""Invites an auditor. Any organisation can, from its own folder; the gateway and the ledger need not hear of it.

Update files can reveal training data, so the gateway gives those only where two organisations have signed for it.
"""

import secrets
from collections.abc import Sequence
from pathlib import Path

from cryptography import x509

from chaincode.governance.founding import federation_id
from chaincode.state import LedgerState
from fl_core.base.clock import milliseconds
from fl_core.base.errors import BadInput
from fl_core.base.files import write_private
from fl_core.ledger.consortium.expiry import expiry_of
from fl_core.ledger.consortium.folder import MANIFEST, Consortium
from fl_core.ledger.consortium.organisation import UNITS
from fl_core.ledger.contract_api import Caller, Refused
from fl_core.ledger.protocol.identity import Authority, caller_of, creator_of, key_pem, name_of, new_key
from fl_core.messages.formats import AUDITOR_INVITE_FORMAT
from fl_core.messages.generated.audit_pb2 import AuditorInvite, UpdateAccess
from fl_core.messages.generated.records_pb2 import Approval
from gateway.federation.charter import charter_in
from gateway.federation.folder import GATEWAY_FILE
from gateway.federation.invites.approvals import approve, approved_terms


def auditor_id(certificate: bytes) -> str:
    return name_of(x509.load_pem_x509_certificate(certificate)).removeprefix("auditor ")


def invited_by(consortium: Consortium, organisation: str) -> Path:
    """Returns the folder that keeps an organisation's auditors' certificates, so that they can be revoked."""
    return consortium.home(organisation) / "auditors"


def auditor_invite(consortium: Consortium, organisation: str, updates: bool, days: float) -> AuditorInvite:
    """Makes an auditor's invite. With `updates`, it has this folder's approvals, and may need another's."""
    folder = consortium.folder
    if not (consortium.home(organisation) / "ca").is_dir():
        raise BadInput(f"{folder} does not hold the keys of an organisation named {organisation!r}")
    key, authority = new_key(), Authority.load(consortium.home(organisation) / "ca")
    certificate = authority.issue(
        key.public_key(), f"auditor {secrets.token_hex(4)}", units=UNITS["auditor"], days=days
    )
    write_private(invited_by(consortium, organisation) / f"{auditor_id(certificate)}.pem", certificate)
    invite = AuditorInvite(
        format=AUDITOR_INVITE_FORMAT,
        manifest=(folder / MANIFEST).read_bytes(),
        genesis_block=consortium.genesis().SerializeToString(),
        gateway=(folder / GATEWAY_FILE).read_bytes(),
        organisation=organisation,
        certificate=certificate,
        key=key_pem(key),
    )
    if updates:
        access = UpdateAccess(
            federation=federation_id(charter_in(folder)),
            certificate=caller_of(creator_of(organisation, certificate)).certificate_digest,
            expires_ms=milliseconds(expiry_of(certificate)),
        )
        invite.approvals.extend(approve(consortium, access))
    return invite


def require_update_access(state: LedgerState, auditor: Caller, approvals: Sequence[Approval]) -> None:
    """Refuses unless two organisations have approved of this auditor, and have not taken that back."""
    charter = state.federation.charter
    approvals = [each for each in approvals if not state.withdrawals.get(auditor.certificate_digest, each.organisation)]
    if len(approvals) < 2 or approved_terms(charter, approvals, UpdateAccess).certificate != auditor.certificate_digest:
        raise Refused("this auditor's invite does not include update files, or an approval was withdrawn")
