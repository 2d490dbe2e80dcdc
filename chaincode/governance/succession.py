"""Carries a federation over to a successor ledger, whose organisations may be others.

The successor's charter names the first of a chain of parcels, and each parcel names the next. So any administrator may
bring them, a state of any size fits, and none can be changed or left out. Nothing else works until the last is in.
"""

import hashlib

from chaincode import versions
from chaincode.charters import charter_digest, signers
from chaincode.state import LedgerState
from fl_core.ledger.contract_api import Call, Refused
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import encode


def parcel_digest(parcel: pb.Parcel) -> bytes:
    return hashlib.sha256(encode(parcel)).digest()


def is_inherited(state: LedgerState, key: str) -> bool:
    """Tells whether a record goes to a successor. All do but the ledger's own affairs and votes that are still open,
    which may have been cast by an organisation that has gone, or with a stolen key."""
    left_behind = (
        *(state.federations, state.inheritances, state.fences),
        *(state.charters, state.amendments, state.upgrades, state.rollback_votes, state.motions, state.erasure_motions),
    )
    return key.partition("/")[0] not in [table.key() for table in left_behind]


def check_succeeds(charter: pb.Charter, old: pb.Federation) -> None:
    """Refuses a charter that is not a successor's of this federation, or that changes more than its organisations."""
    named = charter.predecessor
    if (named.federation, named.charter, named.genesis) != (old.id, charter_digest(old.charter), old.charter.genesis):
        raise Refused("the charter names another predecessor")
    terms = (old.charter.definition, old.charter.initial_model, old.rules)
    if (charter.definition, charter.initial_model, charter.rules) != terms or charter.version < old.version:
        raise Refused("a successor keeps its predecessor's model and rules")


def inherit(state: LedgerState, call: Call, parcel: pb.Parcel) -> None:
    """Takes in the next parcel. The last one founds the successor."""
    inheritance = state.inheritances.get()
    if inheritance is None or parcel_digest(parcel) != inheritance.next:
        raise Refused("this is not the parcel that is due")
    for record in parcel.records:
        if not (record.key and record.value and is_inherited(state, record.key)):
            raise Refused("this parcel holds a record that no successor inherits")
        state.put_encoded(record.key, record.value)
    if parcel.next:
        inheritance.next = parcel.next
        state.inheritances.put(inheritance)
        return
    charter, federation = inheritance.charter, pb.Federation()
    check_succeeds(charter, parcel.federation)
    federation.CopyFrom(parcel.federation)
    federation.successions.add(charter=federation.charter, succeeded_ms=call.time_ms)
    federation.charter.CopyFrom(charter)
    federation.upgraded_ms.extend(
        call.time_ms for _ in range(versions.numbered(federation.version).number, charter.version)
    )
    federation.version = charter.version
    state.federations.put(federation)
    state.inheritances.delete()


def consent(state: LedgerState, call: Call, approval: pb.Approval) -> None:
    """Records that one of the predecessor's organisations has signed this ledger's charter. It need not be a member."""
    federation = state.federation
    if not federation.successions:
        raise Refused("this ledger is no successor")
    last = federation.successions[-1]
    if not signers(pb.Succession(charter=last.charter, consents=[approval]), federation.charter):
        raise Refused("this consent is to another successor")
    if approval.organisation not in signers(last, federation.charter):
        last.consents.append(approval)
        state.federations.put(federation)
