"""The gateway's own certificate authority. A client certificate's name says what its holder may do."""

import json

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_der_public_key

from fl_core.base.errors import Failed
from fl_core.ledger.consortium.expiry import is_due
from fl_core.ledger.protocol.identity import CERTIFICATE_FILE, Authority, Identity, PublicKey, key_pem, new_key
from fl_core.messages.generated import node_pb2 as api
from gateway.federation.folder import Address, Home

INVITED = "invited"  # may only enrol
SHARED = "any participant"  # may only ask for predictions; every other name is a pseudonym in hex


class Certificates:
    """Issues the certificates of the gateway and its clients."""

    def __init__(self, home: Home) -> None:
        if not (home.shared_identity / CERTIFICATE_FILE).exists():
            self.authority = Authority.create("fedwitness gateway")
            self.authority.save(home.authority)
            key = new_key()
            Identity("", self.authority.issue(key.public_key(), SHARED), key).save(home.shared_identity)
        self.authority = Authority.load(home.authority)
        self._shared = home.shared_identity

    def public_file(self, address: Address) -> bytes:
        """Returns gateway.json: all that it takes to find the gateway and to know it."""
        return json.dumps({"address": address.public, "authority": self.authority.certificate.decode()}).encode()

    def for_server(self, public_name: str) -> tuple[bytes, bytes]:
        """Returns a new key and its certificate. Loopback is named too, for invites made before the gateway went
        public."""
        key = new_key()
        hosts = list(dict.fromkeys([public_name, "127.0.0.1"]))
        return key_pem(key), self.authority.issue(key.public_key(), "gateway", hosts=hosts)

    def for_invite(self, tls_key: bytes, days: float) -> bytes:
        # It outlasts the invite, so that a late site hears why it is refused instead of a failed handshake.
        return self.authority.issue(_public_key(tls_key), INVITED, days=days + 365)

    def for_participant(self, participant: bytes, tls_key: bytes) -> api.Credentials:
        shared = Identity.load(self._shared, "")
        if is_due(shared.certificate):
            self.authority.reissue(self._shared)
            shared = Identity.load(self._shared, "")
        return api.Credentials(
            certificate=self.authority.issue(_public_key(tls_key), participant.hex()),
            shared_certificate=shared.certificate,
            shared_key=key_pem(shared.key),
        )


def _public_key(der: bytes) -> PublicKey:
    try:
        key = load_der_public_key(der)
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, PublicKey):
        raise Failed("the node's TLS key is not an elliptic-curve public key")
    return key
