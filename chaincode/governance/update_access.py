"""Lets an organisation take back its approval of an auditor's access to update files."""

from chaincode.state import LedgerState
from fl_core.ledger.contract_api import Call, Refused
from fl_core.messages.generated.audit_pb2 import Withdrawal


def withdraw_access(state: LedgerState, call: Call, withdrawal: Withdrawal) -> None:
    """Records that the caller's approval for this certificate counts no more. It cannot be undone."""
    if len(withdrawal.certificate) != 32:
        raise Refused("a certificate is named by its 32-byte digest")
    state.withdrawals.put(withdrawal, withdrawal.certificate, call.caller.organisation)
