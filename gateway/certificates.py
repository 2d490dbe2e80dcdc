"""The gateway's own certificate authority. A client certificate's name says what its holder may do."""

from cryptography.hazmat.primitives.serialization import load_der_public_key

from gateway.home import Home
from ledger.identity import CERTIFICATE_FILE, Authority, Identity, PublicKey, key_pem, new_key
from wire import node_pb2 as api
from wire.errors import Failed

INVITED = "invited"  # may only enrol
SHARED = "any participant"  # may only ask for predictions; every other name is a pseudonym in hex


class Certificates:
    def __init__(self, home: Home) -> None:
        if not (home.shared_identity / CERTIFICATE_FILE).exists():
            self.authority = Authority.create("fedwitness gateway")
            self.authority.save(home.authority)
            key = new_key()
            Identity("", self.authority.issue(key.public_key(), SHARED), key).save(home.shared_identity)
        self.authority = Authority.load(home.authority)
        self._shared = Identity.load(home.shared_identity, "")

    def for_server(self, public_name: str) -> tuple[bytes, bytes]:
        """A key and its certificate. Loopback is named too, for invites made before the gateway went public."""
        key = new_key()
        hosts = list(dict.fromkeys([public_name, "127.0.0.1"]))
        return key_pem(key), self.authority.issue(key.public_key(), "gateway", hosts=hosts)

    def for_invite(self, days: float) -> tuple[bytes, bytes]:
        key = new_key()
        # It outlasts the invite, so that a late site hears why it is refused instead of a failed handshake.
        return key_pem(key), self.authority.issue(key.public_key(), INVITED, days=days + 365)

    def for_participant(self, participant: bytes, tls_key: bytes) -> api.Credentials:
        try:
            key = load_der_public_key(tls_key)
        except ValueError:
            key = None
        if not isinstance(key, PublicKey):
            raise Failed("the node's TLS key is not an elliptic-curve public key")
        return api.Credentials(
            certificate=self.authority.issue(key, participant.hex()),
            shared_certificate=self._shared.certificate,
            shared_key=key_pem(self._shared.key),
        )
