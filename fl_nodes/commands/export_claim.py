"""A node's signed statement of the rounds that it contributed to, for claiming a reward."""

from fl_core.base.errors import BadInput
from fl_core.messages.formats import REWARD_CLAIM_FORMAT
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.audit_pb2 import Contributions, RewardClaim
from fl_core.messages.signing import decode, load_key, pseudonym, public, sign
from fl_nodes.journal import NodeFolder


def make_claim(folder: NodeFolder, claimant: str) -> tuple[RewardClaim, int]:
    """Returns the signed claim and its number of rounds.

    Naming the claimant stops anyone else from presenting the file as theirs.
    """
    folder.require(api.Credentials)
    key, ticket = load_key(folder.signing_key), folder.require(api.Invite).approvals[0].ticket
    stated = Contributions(
        federation=decode(pb.Ticket, ticket.body).federation,
        participant=pseudonym(public(key)),
        claimant=claimant,
        rounds=[Contributions.One(round=t.round, update=t.digest, proof=t.proof) for t in folder.turns() if t.proof],
    )
    if not stated.rounds:
        raise BadInput("this node has no proof of inclusion yet, so there is nothing to claim")
    return RewardClaim(format=REWARD_CLAIM_FORMAT, contributions=sign(key, stated)), len(stated.rounds)
