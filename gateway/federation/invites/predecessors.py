"""Checks the pseudonym that an invite names as its site's last one, and says what naming it agrees to."""

from chaincode.governance.pseudonyms import check_predecessor
from fl_core.base.errors import BadInput
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import Refused
from gateway.federation.administrators import administrators_of
from gateway.federation.participants import describe, participant_named, require_whole_sites


def look_up(consortium: Consortium, typed: str) -> tuple[bytes, str]:
    """Returns the predecessor's id, and the consequences of naming it."""
    with administrators_of(consortium) as administrators, administrators.mirror.reading() as state:
        require_whole_sites(state, "an invite with a predecessor")
        predecessor = participant_named(state, typed)
        try:
            check_predecessor(state, predecessor.id)
        except Refused as refusal:
            raise BadInput(str(refusal)) from None
        lines = [
            f"The invite is for the site that was participant {describe(state, predecessor)}",
            "Once it is used, that pseudonym trains no more, and an erasure of either covers both, for good.",
        ]
        if any(state.requests[which].partial for which in predecessor.requests):
            lines.append("The site has erased records, and trains only after `fl-node import-erased` with their list.")
        return predecessor.id, "\n".join(lines)
