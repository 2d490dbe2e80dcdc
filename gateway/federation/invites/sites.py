"""Makes single-use invites. That touches no ledger, and only the organisation that makes one ever has its secret."""

import json
from collections.abc import Mapping

from chaincode.charters import charter_digest
from chaincode.governance.founding import federation_id
from fl_core.base.clock import DAY_MS, now_ms
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.protocol.identity import key_pem, new_key, public_der
from fl_core.messages.formats import INVITE_FORMAT
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.organisations_pb2 import InviteTicket
from fl_core.messages.signing import SigningKey, public
from fl_core.store.api import open_store
from gateway.federation.charter import charter_in, pinned_block
from gateway.federation.folder import GATEWAY_FILE, Address, Home
from gateway.federation.gateway_ca import Certificates
from gateway.federation.invites.approvals import sign_ticket

Secrets = Mapping[str, bytes]  # an invite's private parts, by the names of the files that they wait in


def draft(consortium: Consortium, days: float, predecessor: bytes = b"") -> tuple[InviteTicket, Secrets]:
    """Begins a site's invite: returns its ticket, with this folder's signatures, and its secrets."""
    secret, tls_key = SigningKey.generate(), new_key()
    federation = federation_id(charter_in(consortium.folder))
    expires_ms = now_ms() + int(days * DAY_MS)
    terms = pb.Ticket(federation=federation, invite_key=public(secret), expires_ms=expires_ms, predecessor=predecessor)
    ticket = sign_ticket(consortium, InviteTicket(tls_key=public_der(tls_key)), terms)
    return ticket, {"secret": secret.private_bytes_raw(), "tls.key": key_pem(tls_key)}


def assemble(consortium: Consortium, ticket: InviteTicket, secrets: Secrets) -> api.Invite:
    """Makes the invite from a ticket that two organisations have signed."""
    folder, home, charter = consortium.folder, Home(consortium.folder), charter_in(consortium.folder)
    if consortium.holds(consortium.operator):
        gateway = json.loads(Certificates(home).public_file(home.address() or Address()))
    else:
        gateway = json.loads((folder / GATEWAY_FILE).read_bytes())
    return api.Invite(
        format=INVITE_FORMAT,
        address=gateway["address"],
        gateway_authority=gateway["authority"].encode(),
        genesis_block=pinned_block(consortium),
        approvals=ticket.approvals,
        secret=secrets["secret"],
        tls_certificate=ticket.tls_certificate,
        tls_key=secrets["tls.key"],
        definition=open_store(folder).read(charter.definition),
        charter=charter_digest(charter) if charter.HasField("predecessor") else b"",
    )


def make_invites(consortium: Consortium, count: int, days: float) -> list[api.Invite]:
    """Makes sites' invites in a folder that holds two organisations' keys, as a simulation's does."""
    return [assemble(consortium, *draft(consortium, days)) for _ in range(count)]
