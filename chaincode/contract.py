"""The contract's functions, and who may call each. It sees a state, a caller and its `Work`, and no clock."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import DecodeError, Message

from chaincode import versions, view
from chaincode.erasure import filings, lookup, unlearning
from chaincode.governance import enrolment, founding, on_behalf, revocation, rollback, succession, update_access
from chaincode.later_fields import refuse_later_fields
from chaincode.rounds import close, expiry, lifecycle
from chaincode.rounds.jobs import EndorserWork, Work
from chaincode.state import LedgerState, keys_of
from fl_core.ledger.contract_api import Call, Contract, Refused, State
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.audit_pb2 import Lookup, Withdrawal
from fl_core.messages.signing import BadMessage, decode, encode
from fl_core.store.api import Store


@dataclass(frozen=True)
class Function:
    """One function of the contract: the type of its argument, the roles that may call it, and its code."""

    argument: type[Message]
    roles: tuple[str, ...]
    run: Callable[..., Any]
    reads_files: bool = False
    since: int = 1  # the first version of the rules that has it


ADMIN, GATEWAY, AUDITOR = ("admin",), ("gateway",), ("auditor",)

FUNCTIONS = {
    "found": Function(pb.Charter, ADMIN, founding.found),
    "inherit": Function(pb.Parcel, ADMIN, succession.inherit, since=2),
    "consent": Function(pb.Approval, ADMIN, succession.consent, since=2),
    "amend": Function(pb.Rules, ADMIN, founding.amend),
    "upgrade": Function(pb.Upgrade, ADMIN, founding.upgrade),
    "enrol": Function(pb.Enrolments, GATEWAY, enrolment.enrol),
    "revoke": Function(pb.Revocation, ADMIN, revocation.revoke),
    "erase": Function(pb.ParticipantId, ADMIN, on_behalf.erase, since=2),
    "withdraw_access": Function(Withdrawal, ADMIN, update_access.withdraw_access, since=2),
    "rollback": Function(pb.Rollback, ADMIN, rollback.rollback, since=2),
    "open": Function(pb.RoundNumber, GATEWAY, lifecycle.open_round),
    "record": Function(pb.Recording, GATEWAY, lifecycle.record),
    "close": Function(pb.Closing, GATEWAY, close.close, reads_files=True),
    "abandon": Function(pb.RoundNumber, GATEWAY, lifecycle.abandon),
    "expire": Function(pb.RoundNumber, GATEWAY, expiry.expire, since=2),
    "file": Function(pb.Filing, GATEWAY + AUDITOR + ADMIN, filings.file),
    "unlearn": Function(pb.Unlearn, GATEWAY, unlearning.unlearn),
    "record_deletion": Function(pb.RequestId, GATEWAY, unlearning.record_deletion, reads_files=True),
    "declare_done": Function(pb.RequestId, GATEWAY, unlearning.declare_done),
    "recheck": Function(pb.Recheck, AUDITOR, filings.recheck),
    "look_for": Function(Lookup, AUDITOR, lookup.look_for, reads_files=True, since=2),
    "view": Function(pb.Asks, GATEWAY + AUDITOR + ADMIN, view.view),
}


def execute(call: Call, state: State, work: Work) -> bytes:
    ledger_state = LedgerState(state)
    # Before all else, since a later version may have functions and fields that this release would take for errors.
    version = _version_for(ledger_state, call)
    function = FUNCTIONS.get(call.function)
    if function is None:
        raise Refused("the contract has no such function")
    if function.since > version.number:
        raise Refused(
            f"{call.function} needs version {function.since} of the rules, and this federation runs version "
            f"{version.number}; its organisations can agree to it with `fl-org upgrade`"
        )
    _authorise(ledger_state, call, function)
    try:
        argument = decode(function.argument, call.argument)
        refuse_later_fields(version, argument)
        result = function.run(ledger_state, call, argument, *([work] if function.reads_files else []))
    except BadMessage as problem:
        raise Refused(str(problem)) from None
    return b"" if result is None else encode(result)


def _version_for(state: LedgerState, call: Call) -> versions.Version:
    """Returns the version that a call is run by: the one in force, or for the founding the charter's own."""
    if inheritance := _awaiting(state, call):
        return versions.numbered(inheritance.charter.version)
    if call.function != "found":
        return state.in_force
    try:
        return versions.numbered(pb.Charter.FromString(call.argument).version)
    except DecodeError:
        return versions.NEWEST  # it is refused later, once the caller has been checked


def _awaiting(state: LedgerState, call: Call) -> pb.Inheritance | None:
    """Returns the successor that this call brings a parcel for. Its charter rules, since it has no federation yet."""
    return state.inheritances.get() if call.function == "inherit" else None


def _authorise(state: LedgerState, call: Call, function: Function) -> None:
    roles = set(call.caller.units)
    if call.function != "found":
        charter = (_awaiting(state, call) or state.federation).charter
        keys_of(call.caller.organisation, [charter])
        if call.caller.organisation != charter.organisations[0].name:
            roles.discard("gateway")
    if roles.isdisjoint(function.roles):
        raise Refused(f"only the {' or '.join(function.roles)} may call {call.function}")


def endorser(store: Store) -> Contract:
    work = EndorserWork(store)
    return lambda call, state: execute(call, state, work)
