"""Works out whether a ledger descends from the one that a node trusts, and who did not sign on the way."""

from dataclasses import dataclass

from chaincode.charters import charter_digest, handovers, non_signers
from fl_core.base.errors import Failed, Unavailable
from fl_core.base.text import printable
from fl_core.messages.generated import records_pb2 as pb


@dataclass(frozen=True)
class Successor:
    """A ledger that has taken the place of the node's own, directly or by way of others."""

    charter: pb.Charter
    unsigned_by: list[str]

    def describe(self) -> str:
        names = ", ".join(printable(each.name) for each in self.charter.organisations)
        absent = " and ".join(map(printable, self.unsigned_by))
        signed = f"{absent} did not sign it" if absent else "every old organisation signed it"
        return f"the federation has a successor with genesis {self.charter.genesis.hex()}, run by {names}; {signed}"


class NotFollowed(Unavailable):
    """A successor waits for the signatures that it lacks, or for the agreement of the node's owner."""


def require_all_signed(successor: Successor) -> None:
    if successor.unsigned_by:
        raise NotFollowed(f"{successor.describe()}. This node waits for that, or for its owner's `fl-node follow`")


def successor_in(federation: pb.Federation, trusted: bytes) -> Successor:
    """Follows the charters from the one with the `trusted` digest. Each says whose signatures count for the next."""
    steps = handovers(federation)
    digests = [charter_digest(succession.charter) for succession, _ in steps]
    if trusted not in digests:
        raise Failed(
            "the gateway answers from a ledger that does not descend from this node's: an earlier one, or a rival "
            "successor. Tell the auditor"
        )
    absent = (name for step in steps[digests.index(trusted) :] for name in non_signers(*step))
    return Successor(federation.charter, list(dict.fromkeys(absent)))
