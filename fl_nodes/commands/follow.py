"""Runs `fl-node follow`, by which a site's owner agrees to a successor that the node will not follow by itself."""

from contextlib import closing
from pathlib import Path

from fl_core.base.errors import BadInput
from fl_core.messages import armour
from fl_core.messages.generated import node_pb2 as api
from fl_nodes.client.link import GrpcLink
from fl_nodes.client.session import Membership, enrolment, federation_of
from fl_nodes.client.successors import Successor
from fl_nodes.commands.start import Say
from fl_nodes.erasure import refiling
from fl_nodes.journal import NodeFolder

_QUESTION = (
    "Only an organisation that signed vouches that nothing was left out. Compare that genesis with one that you trust, "
    "and not by way of the operator. Follow it for good?"
)


def follow(folder: NodeFolder, invite_file: Path | None, confirm: Say, say: Say) -> None:
    """Shows the successor and asks. `invite_file` leads to a gateway that has moved, and is not spent."""
    kept, credentials = folder.require(api.Invite), folder.require(api.Credentials)
    way = armour.load(invite_file, api.Invite) if invite_file else kept
    if federation_of(way) != federation_of(kept):
        raise BadInput(f"{invite_file} is for another federation than the node in {folder.path}")
    if invite_file:
        with closing(GrpcLink(way)) as link:
            credentials = link.enrol(enrolment(folder, kept))

    def agree(successor: Successor) -> None:
        say(f"The gateway says that {successor.describe()}.")
        confirm(_QUESTION)

    with closing(GrpcLink(way, credentials, folder.tls_key.read_bytes())) as link:
        member = Membership(folder, link, agree)
        view = member.read()
        if invite_file:
            invite = folder.require(api.Invite)
            invite.address, invite.gateway_authority = way.address, way.gateway_authority
            folder.keep(invite, credentials)
        say(f"This node follows the ledger with genesis {member.genesis.hex()}, through the gateway at {way.address}.")
        refiling.make_good(member, view, say)
    if invite_file:
        say("If `fl-node start` is running, restart it.")
