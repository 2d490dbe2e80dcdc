"""Files a full erasure for a site that can no longer ask. It takes two organisations, as a revocation does."""

from chaincode.erasure import filings
from chaincode.erasure.lineage import same_site
from chaincode.governance.revocation import ORGANISATIONS_NEEDED
from chaincode.state import LedgerState
from fl_core.ledger.contract_api import Call, Refused
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import encode


def erase(state: LedgerState, call: Call, which: pb.ParticipantId) -> None:
    """Records an organisation's agreement to erase a site, and files the request once there are enough."""
    site = erasable_site(state, which.participant)
    first, newest = site[0].id, site[-1].id
    motion = state.erasure_motions.get(first) or pb.Motion(participant=first)
    if call.caller.organisation not in motion.organisations:
        motion.organisations.append(call.caller.organisation)
    state.erasure_motions.put(motion, first)
    if len(motion.organisations) >= ORGANISATIONS_NEEDED:
        asked = pb.ErasureRequest(federation=state.federation.id, participant=newest, signed_ms=call.time_ms)
        request = filings.draft_unverified(state, pb.Signed(body=encode(asked)), call.time_ms)
        request.filed_by.extend(motion.organisations)
        filings.admit(state, call, request)


def erasable_site(state: LedgerState, who: bytes) -> list[pb.Participant]:
    """Returns the pseudonyms that an erasure of this one would cover, unless a request covers them all already."""
    if len(who) != 16:
        raise Refused("a participant is 16 bytes")
    site = same_site(state, state.participants[who])
    if site[-1].departed:
        raise Refused(f"request {site[-1].requests[-1].hex()} already covers every update of participant {who.hex()}")
    return site
