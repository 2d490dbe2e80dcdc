"""Links the pseudonyms of one site, which gets a new one whenever it is invited again.

Its records stay the same, so a request by any of its pseudonyms covers the updates of them all.
"""

from chaincode.erasure.lineage import same_site
from chaincode.governance import revocation
from chaincode.rounds.lifecycle import may_be_selected
from chaincode.state import LedgerState
from fl_core.ledger.contract_api import Call, Refused
from fl_core.messages.generated import records_pb2 as pb


def check_predecessor(state: LedgerState, who: bytes) -> None:
    """Refuses a pseudonym that an invite cannot name as its predecessor."""
    if len(who) != 16:
        raise Refused("a predecessor is 16 bytes")
    newest = same_site(state, state.participants[who])[-1]
    if newest.id != who:
        raise Refused(
            f"participant {who.hex()} has a successor already; a new invite must name the site's newest pseudonym, "
            f"{newest.id.hex()}"
        )


def succeed(state: LedgerState, call: Call, who: bytes, successor: pb.Participant) -> None:
    """Retires a pseudonym for a new one, which inherits its requests. The caller stores the successor and the head."""
    predecessor = state.participants[who]
    if may_be_selected(predecessor):  # two organisations signed the invite, which is what a revocation takes
        revocation.bar(state, call, predecessor)
    predecessor.successor, successor.predecessor = successor.id, who
    successor.requests.extend(predecessor.requests)
    state.participants.put(predecessor, who)
