"""Single-use invites. Making one touches no ledger, and the gateway keeps no copy of its secret."""

from chaincode.founding import federation_id
from gateway.certificates import Certificates
from gateway.home import Address, Home
from ledger.consortium import Consortium
from ledger.keys import organisation_key
from wire import node_pb2 as api
from wire import records_pb2 as pb
from wire.clock import now_ms
from wire.signing import SigningKey, decode, load_key, public, sign
from wire.store import open_store

FORMAT = 1
DAY_MS = 86_400_000


def make_invites(consortium: Consortium, count: int, days: float) -> list[api.Invite]:
    home = Home(consortium.folder)
    certificates = Certificates(home)
    charter = decode(pb.Charter, home.charter.read_bytes())
    federation, definition = federation_id(charter), open_store(consortium.folder).read(charter.definition)
    signers = {name: load_key(organisation_key(consortium, name)) for name in consortium.organisations}

    def invite() -> api.Invite:
        secret = SigningKey.generate()
        ticket = pb.Ticket(federation=federation, invite_key=public(secret), expires_ms=now_ms() + int(days * DAY_MS))
        tls_key, tls_certificate = certificates.for_invite(days)
        return api.Invite(
            format=FORMAT,
            address=(home.address() or Address()).public,
            gateway_authority=certificates.authority.certificate,
            genesis_block=consortium.genesis().SerializeToString(),
            approvals=[pb.Approval(organisation=name, ticket=sign(key, ticket)) for name, key in signers.items()],
            secret=secret.private_bytes_raw(),
            tls_certificate=tls_certificate,
            tls_key=tls_key,
            definition=definition,
        )

    return [invite() for _ in range(count)]
