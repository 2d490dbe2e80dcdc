"""Renews a node's certificates for the gateway, by repeating its enrolment."""

from contextlib import closing
from pathlib import Path

from fl_core.base.errors import BadInput
from fl_core.ledger.consortium.expiry import is_due
from fl_core.messages import armour
from fl_core.messages.generated import node_pb2 as api
from fl_nodes.client.link import GrpcLink
from fl_nodes.client.session import Membership, enrolment, federation_of, has_lapsed, link_of
from fl_nodes.journal import NodeFolder


def renew_if_due(member: Membership) -> bool:
    """Renews the certificates if they are due, and returns whether it did."""
    folder, credentials = member.folder, member.folder.require(api.Credentials)
    if has_lapsed(folder) or not (is_due(credentials.certificate) or is_due(credentials.shared_certificate)):
        return False
    folder.keep(member.link.enrol(enrolment(folder, folder.require(api.Invite))))
    member.link.close()
    member.link = link_of(folder)
    return True


def renew_expired(folder: NodeFolder, invite_file: Path) -> None:
    """Renews a certificate that has expired, reaching the gateway under any invite's instead."""
    kept, other = folder.require(api.Invite), armour.load(invite_file, api.Invite)
    if federation_of(other) != federation_of(kept):
        raise BadInput(f"{invite_file} is for another federation than the node in {folder.path}")
    with closing(GrpcLink(other)) as link:
        folder.keep(link.enrol(enrolment(folder, kept)))
