"""Keeping a node's certificates for the gateway in date. Repeating its enrolment gets it new ones."""

from contextlib import closing
from pathlib import Path

from fl_nodes.folder import NodeFolder
from fl_nodes.link import GrpcLink
from fl_nodes.membership import Membership, enrolment, federation_of, has_lapsed, link_of
from ledger.expiry import is_due
from wire import armour
from wire import node_pb2 as api
from wire.errors import BadInput


def keep_fresh(member: Membership) -> bool:
    """Whether it had to renew them."""
    folder, credentials = member.folder, member.folder.require(api.Credentials)
    if has_lapsed(folder) or not (is_due(credentials.certificate) or is_due(credentials.shared_certificate)):
        return False
    folder.keep(member.link.enrol(enrolment(folder, folder.require(api.Invite))))
    member.link.close()
    member.link = link_of(folder)
    return True


def revive(folder: NodeFolder, invite_file: Path) -> None:
    """A node that was off until its certificate ran out reaches the gateway under any invite's instead."""
    kept, other = folder.require(api.Invite), armour.load(invite_file, api.Invite)
    if federation_of(other) != federation_of(kept):
        raise BadInput(f"{invite_file} is for another federation than the node in {folder.path}")
    with closing(GrpcLink(other)) as link:
        folder.keep(link.enrol(enrolment(folder, kept)))
