"""Keeps track of other organisations' auditors whom this one has let see updates, and takes that back."""

from pathlib import Path

from chaincode.state import LedgerState
from fl_core.base.clock import moment
from fl_core.base.files import write_private
from fl_core.ledger.consortium.folder import Consortium
from fl_core.messages.generated.audit_pb2 import UpdateAccess, Withdrawal
from fl_core.messages.signing import decode, encode
from gateway.federation.administrators import administrators_of
from gateway.federation.invites.auditors import invited_by
from network.governance.proposals import Confirm


def remember(consortium: Consortium, access: UpdateAccess, inviter: str) -> str:
    """Keeps the terms that this folder has countersigned, and returns the id under which it lists that auditor."""
    which = f"{inviter.lower()}-{access.certificate.hex()[:16]}"
    write_private(_folder(consortium) / f"{which}.access", encode(access))
    return which


def countersigned(consortium: Consortium) -> dict[str, UpdateAccess]:
    return {path.stem: decode(UpdateAccess, path.read_bytes()) for path in sorted(_folder(consortium).glob("*.access"))}


def standing(consortium: Consortium, state: LedgerState, access: UpdateAccess) -> str:
    if state.withdrawals.get(access.certificate, consortium.own[0]):
        return "approval withdrawn"
    return f"countersigned, to see updates until {moment(access.expires_ms):%Y-%m-%d}"


def withdraw(consortium: Consortium, which: str, confirm: Confirm) -> None:
    confirm(f"Withdraw for good the approval that lets auditor {which} fetch updates?")
    with administrators_of(consortium) as administrators:
        administrators.agree("withdraw_access", Withdrawal(certificate=countersigned(consortium)[which].certificate))


def _folder(consortium: Consortium) -> Path:
    return invited_by(consortium, consortium.own[0])
