"""The read with which an auditor who cannot see the store asks an organisation whether deleted files are back."""

from chaincode.rounds.jobs import Work
from chaincode.state import LedgerState
from fl_core.ledger.contract_api import Call, Refused
from fl_core.messages.generated.audit_pb2 import Found, Lookup

MAX_DIGESTS = 25_000


def look_for(state: LedgerState, call: Call, lookup: Lookup, work: Work) -> Found:
    """Returns those of the files that this endorser's store holds now."""
    if len(lookup.nonce) != 16 or len(lookup.digests) > MAX_DIGESTS or any(len(each) != 32 for each in lookup.digests):
        raise Refused(f"a lookup has a 16-byte nonce and at most {MAX_DIGESTS:,} digests of 32 bytes")
    return Found(digests=work.stored(lookup.digests))
