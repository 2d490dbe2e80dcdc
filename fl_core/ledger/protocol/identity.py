"""Keys, certificates and signatures as Fabric wants them: P-256, SHA-256, and S in the lower half.

Nothing here decides whom to trust: `caller_of` reads a certificate and does not check who issued it.
"""

import hashlib
import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from fabric_protos.msp.identities_pb2 import SerializedIdentity

from fl_core.base.errors import BadInput
from fl_core.base.files import write_private
from fl_core.ledger.contract_api import Caller

PrivateKey = ec.EllipticCurvePrivateKey
PublicKey = ec.EllipticCurvePublicKey
MemberKey = PublicKey | Ed25519PublicKey  # other members' keys may be of any kind that Fabric accepts

ROLES = ("client", "peer", "admin", "orderer")  # the units by which Fabric tells its members apart
CERTIFICATE_FILE = "certificate.pem"
KEY_FILE = "key.pem"

_ORDER = ec.SECP256R1().group_order
_ECDSA = ec.ECDSA(hashes.SHA256())
_BACKDATING = timedelta(hours=1)  # so that a host whose clock is behind accepts a new certificate
_AUTHORITY_DAYS = 7305
CERTIFICATE_DAYS = 3653


def new_key() -> PrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def key_pem(key: PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def public_der(key: PrivateKey) -> bytes:
    return key.public_key().public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)


def sign(key: PrivateKey, message: bytes) -> bytes:
    r, s = decode_dss_signature(key.sign(message, _ECDSA))
    return encode_dss_signature(r, min(s, _ORDER - s))


def verify(public_key: MemberKey, signature: bytes, message: bytes, scheme: ec.ECDSA = _ECDSA) -> bool:
    """Verifies a signature. Anyone can turn ECDSA's (r, s) into (r, -s), so Fabric accepts only the lower."""
    try:
        if isinstance(public_key, Ed25519PublicKey):
            public_key.verify(signature, message)
            return True
        public_key.verify(signature, message, scheme)
        return _is_low(signature, public_key.curve.group_order)
    except (InvalidSignature, ValueError):
        return False


def _is_low(signature: bytes, order: int = _ORDER) -> bool:
    return decode_dss_signature(signature)[1] <= order // 2


@dataclass(frozen=True)
class Identity:
    """A member's certificate and private key."""

    organisation: str  # the MSP id
    certificate: bytes  # PEM
    key: PrivateKey = field(repr=False)

    @classmethod
    def load(cls, folder: Path, organisation: str) -> "Identity":
        return cls(organisation, *_load_pair(folder))

    def save(self, folder: Path) -> None:
        _save_pair(folder, self.certificate, self.key)

    @cached_property
    def creator(self) -> bytes:
        return creator_of(self.organisation, self.certificate)

    def sign(self, message: bytes) -> bytes:
        return sign(self.key, message)


def creator_of(organisation: str, certificate: bytes) -> bytes:
    """Returns a serialized identity, which is how Fabric names a signer."""
    return SerializedIdentity(mspid=organisation, id_bytes=certificate).SerializeToString()


@lru_cache(maxsize=1024)
def caller_of(creator: bytes) -> Caller:
    identity = SerializedIdentity.FromString(creator)
    certificate = x509.load_pem_x509_certificate(identity.id_bytes)
    digest = hashlib.sha256(certificate.public_bytes(serialization.Encoding.DER)).digest()
    return Caller(identity.mspid, frozenset(units_of(certificate)), digest)


def units_of(certificate: x509.Certificate) -> list[str]:
    return [str(unit.value) for unit in certificate.subject.get_attributes_for_oid(NameOID.ORGANIZATIONAL_UNIT_NAME)]


def name_of(certificate: x509.Certificate) -> str:
    return "".join(str(name.value) for name in certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME))


def hosts_of(certificate: x509.Certificate) -> list[str]:
    lists = [each.value for each in certificate.extensions if isinstance(each.value, x509.SubjectAlternativeName)]
    return [str(host.value) for hosts in lists for host in hosts]


@dataclass(frozen=True)
class Authority:
    """A self-signed certificate authority with no intermediates."""

    certificate: bytes  # PEM
    key: PrivateKey = field(repr=False)

    @classmethod
    def create(cls, name: str) -> "Authority":
        key = new_key()
        return cls(_certify(_draft(_subject(name, ()), None, key.public_key(), _AUTHORITY_DAYS), key), key)

    @classmethod
    def load(cls, folder: Path) -> "Authority":
        return cls(*_load_pair(folder))

    def save(self, folder: Path) -> None:
        _save_pair(folder, self.certificate, self.key)

    def issue(
        self,
        public_key: PublicKey,
        common_name: str,
        *,
        units: Sequence[str] = (),
        hosts: Sequence[str] = (),
        days: float = CERTIFICATE_DAYS,
    ) -> bytes:
        """Issues a certificate for signing and for a TLS client; with `hosts`, for a TLS server too."""
        issuer = x509.load_pem_x509_certificate(self.certificate)
        purposes = [ExtendedKeyUsageOID.CLIENT_AUTH]
        draft = _draft(_subject(common_name, units), issuer, public_key, days)
        draft = draft.add_extension(_key_identifier(issuer), critical=False)
        if hosts:
            purposes.append(ExtendedKeyUsageOID.SERVER_AUTH)
            draft = draft.add_extension(x509.SubjectAlternativeName(map(_host, hosts)), critical=False)
        if set(units).isdisjoint(ROLES):  # Fabric refuses a member whose certificate is for clients only
            draft = draft.add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
        return _certify(draft, self.key)

    def reissue(self, folder: Path, *, hosts: Sequence[str] | None = None, days: float = CERTIFICATE_DAYS) -> None:
        """Replaces the certificate in `folder`. The key stays, since a channel knows its orderers by theirs."""
        pem, key = _load_pair(folder)
        old = x509.load_pem_x509_certificate(pem)
        hosts = hosts_of(old) if hosts is None else hosts
        new = self.issue(key.public_key(), name_of(old), units=units_of(old), hosts=hosts, days=days)
        write_private(folder / CERTIFICATE_FILE, new)

    def revoke(self, certificate: bytes) -> bytes:
        """Returns a revocation list of that one certificate."""
        issuer, now = x509.load_pem_x509_certificate(self.certificate), datetime.now(UTC)
        serial = x509.load_pem_x509_certificate(certificate).serial_number
        return (
            x509.CertificateRevocationListBuilder()
            .issuer_name(issuer.subject)
            .last_update(now)
            .next_update(now + timedelta(days=_AUTHORITY_DAYS))
            .add_revoked_certificate(x509.RevokedCertificateBuilder(serial, now).build())
            .add_extension(_key_identifier(issuer), critical=False)
            .sign(self.key, hashes.SHA256())
            .public_bytes(serialization.Encoding.PEM)
        )


def _key_identifier(issuer: x509.Certificate) -> x509.AuthorityKeyIdentifier:
    """Copies the issuer's key identifier, which Fabric's own tools compute in another way than we would."""
    own = issuer.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
    return x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(own)


def _subject(common_name: str, units: Sequence[str]) -> x509.Name:
    attributes = [x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, unit) for unit in units]
    return x509.Name([*attributes, x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _draft(
    subject: x509.Name, issuer: x509.Certificate | None, public_key: PublicKey, days: float
) -> x509.CertificateBuilder:
    """Returns an unsigned certificate: an authority's own, if there is no issuer."""
    now, authority = datetime.now(UTC), issuer is None
    expiry = now + timedelta(days=days)
    start = min(now, expiry) - _BACKDATING
    if issuer and start < issuer.not_valid_before_utc < expiry:  # Fabric judges a chain as of its leaf's start
        start = issuer.not_valid_before_utc
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=authority,
        crl_sign=authority,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer.subject if issuer else subject)
        .public_key(public_key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(expiry)
        .add_extension(x509.BasicConstraints(ca=authority, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public_key), critical=False)
    )


def _certify(draft: x509.CertificateBuilder, key: PrivateKey) -> bytes:
    # Fabric rewrites a certificate whose signature has a high S, which would give it a second digest.
    while True:
        certificate = draft.sign(key, hashes.SHA256())
        if _is_low(certificate.signature):
            return certificate.public_bytes(serialization.Encoding.PEM)


def _save_pair(folder: Path, certificate: bytes, key: PrivateKey) -> None:
    write_private(folder / KEY_FILE, key_pem(key))
    write_private(folder / CERTIFICATE_FILE, certificate)


def _load_pair(folder: Path) -> tuple[bytes, PrivateKey]:
    try:
        certificate = (folder / CERTIFICATE_FILE).read_bytes()
        key = serialization.load_pem_private_key((folder / KEY_FILE).read_bytes(), password=None)
        certified = x509.load_pem_x509_certificate(certificate).public_key()
    except (FileNotFoundError, ValueError, TypeError) as error:
        raise BadInput(
            f"{folder} has no usable {CERTIFICATE_FILE} and {KEY_FILE}; restore them from a backup"
        ) from error
    if not isinstance(key, PrivateKey) or key.public_key() != certified:
        raise BadInput(f"the key in {folder} is not its certificate's; restore both from a backup")
    return certificate, key
