"""Decides who belongs to an organisation, as Fabric's X.509 membership service provider (MSP) does.

As in Fabric, a chain is judged at the moment its certificate became valid, so expiry never undoes an old transaction.
Revocation takes effect from the configuration that lists it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.x509.oid import ExtendedKeyUsageOID, ExtensionOID
from fabric_protos.msp.msp_config_pb2 import FabricMSPConfig, IdemixMSPConfig, MSPConfig

from fl_core.base.errors import Unavailable
from fl_core.ledger.protocol.blocks import Malformed, decode
from fl_core.ledger.protocol.identity import ROLES, MemberKey, units_of, verify

# Certificates are parsed lazily, so any of these can come from any attribute of one.
_UNREADABLE = (
    ValueError,
    TypeError,
    KeyError,
    UnsupportedAlgorithm,
    x509.InvalidVersion,
    x509.DuplicateExtension,
    x509.UnsupportedGeneralNameType,
)
# Fabric names no purpose when it builds a chain, and Go's default is a TLS server's.
_PURPOSES = {ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE}
_MAY_BE_CRITICAL = {
    ExtensionOID.BASIC_CONSTRAINTS,
    ExtensionOID.KEY_USAGE,
    ExtensionOID.EXTENDED_KEY_USAGE,
    ExtensionOID.SUBJECT_ALTERNATIVE_NAME,
    ExtensionOID.CERTIFICATE_POLICIES,
    ExtensionOID.CRL_DISTRIBUTION_POINTS,
}
_CURVES = ("secp224r1", "secp256r1", "secp384r1", "secp521r1")  # those that Go reads in a certificate
_SCHEMES = {"SHA2": ec.ECDSA(hashes.SHA256()), "SHA3": ec.ECDSA(hashes.SHA3_256())}

Chain = tuple[x509.Certificate, ...]  # from a certificate to its root
Extension = TypeVar("Extension", bound=x509.ExtensionType)


@dataclass(frozen=True, eq=False)
class Member:
    """A certificate that an organisation's MSP accepts, with its roles."""

    organisation: str  # the MSP id
    roles: frozenset[str]  # "member", and any of "admin", "client", "peer" and "orderer"
    certified: bytes  # as `certified_part` gives it
    public_key: MemberKey
    scheme: ec.ECDSA  # with the hash that its organisation has chosen

    def signed(self, signature: bytes, message: bytes) -> bool:
        return verify(self.public_key, signature, message, self.scheme)


class Unmodelled(Unavailable):
    """The ledger uses something whose effect this verifier cannot work out."""

    def __init__(self, feature: str) -> None:
        super().__init__(
            f"The ledger uses {feature}, which this verifier does not model, so nothing was decided. "
            "Ask the channel's administrators why it is there."
        )


def certified_part(certificate: bytes) -> bytes:
    """Returns the part that the issuer signed, which tells two signers apart: anyone can re-encode the rest."""
    try:
        return x509.load_pem_x509_certificate(certificate).tbs_certificate_bytes
    except _UNREADABLE as error:
        raise Malformed("a certificate cannot be read") from error


class Membership:
    """One organisation's MSP: its authorities, revocation lists and roles."""

    def __init__(self, encoded: bytes, *, takes_ed25519: bool = False) -> None:
        wrapped = decode(MSPConfig, encoded)
        self._is_anonymous, self._takes_ed25519 = bool(wrapped.type), takes_ed25519
        if self._is_anonymous:
            config = FabricMSPConfig(name=decode(IdemixMSPConfig, wrapped.config).name)
        else:
            config = decode(FabricMSPConfig, wrapped.config)
        self.config = config
        self.name: str = config.name
        self._scheme = _SCHEMES.get(config.crypto_config.signature_hash_family or "SHA2")
        try:
            self._roots = [x509.load_pem_x509_certificate(pem) for pem in config.root_certs]
            self._intermediates = [x509.load_pem_x509_certificate(pem) for pem in config.intermediate_certs]
            self._revocations = [
                x509.load_pem_x509_crl(each) if b"-----BEGIN" in each else x509.load_der_x509_crl(each)
                for each in config.revocation_list
            ]
        except _UNREADABLE as error:
            raise Malformed(f"an authority or a revocation list of {self.name} cannot be read") from error
        self._admins = {certified_part(pem) for pem in config.admins}

    def member(self, pem: bytes) -> Member | None:
        if self._is_anonymous:
            raise Unmodelled(f"a member of {self.name}, who has no X.509 certificate")
        try:
            certificate = x509.load_pem_x509_certificate(pem)
            issuer = self._accepting_issuer(certificate)
            roles = self._roles(certificate, issuer) if issuer else None
            key = certificate.public_key()
        except _UNREADABLE:
            return None
        if roles is None:
            return None
        if isinstance(key, Ed25519PublicKey) and self._takes_ed25519:
            return Member(self.name, roles, certificate.tbs_certificate_bytes, key, _SCHEMES["SHA2"])
        if isinstance(key, ec.EllipticCurvePublicKey) and key.curve.name in _CURVES and self._scheme:
            return Member(self.name, roles, certificate.tbs_certificate_bytes, key, self._scheme)
        return None

    def _accepting_issuer(self, certificate: x509.Certificate) -> x509.Certificate | None:
        constraints = _extension(certificate, x509.BasicConstraints)
        if constraints and constraints.ca:
            return None
        chains = [chain for chain in self._chains((certificate,)) if _is_sound(chain)]
        if len(chains) != 1:
            return None
        chain = chains[0]
        # An authority that has certified another may not certify members itself.
        if any(_issued(intermediate, chain[1]) for intermediate in self._intermediates):
            return None
        return None if any(map(self._is_revoked, chain, chain[1:])) else chain[1]

    def _chains(self, partial: Chain) -> Iterator[Chain]:
        yield from ((*partial, root) for root in self._roots if _issued(partial[-1], root))
        for authority in self._intermediates:
            if authority not in partial and _issued(partial[-1], authority):
                yield from self._chains((*partial, authority))

    def _is_revoked(self, certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
        issuer_id = _extension(issuer, x509.SubjectKeyIdentifier)
        if issuer_id is None:
            return True  # Fabric refuses a certificate whose revocation it cannot look up
        for revocations in self._revocations:
            author = _extension(revocations, x509.AuthorityKeyIdentifier)
            if (
                author
                and author.key_identifier == issuer_id.digest
                and revocations.get_revoked_certificate_by_serial_number(certificate.serial_number)
                and revocations.is_signature_valid(issuer.public_key())  # type: ignore[arg-type]
            ):
                return True
        return False

    def _roles(self, certificate: x509.Certificate, issuer: x509.Certificate) -> frozenset[str] | None:
        units = units_of(certificate)

        def vouched(authority: bytes) -> bool:
            return not authority or certified_part(authority) == issuer.tbs_certificate_bytes

        required = self.config.organizational_unit_identifiers
        if required and not any(
            unit.organizational_unit_identifier in units and vouched(unit.certificate) for unit in required
        ):
            return None
        roles = {"member", "admin"} if certificate.tbs_certificate_bytes in self._admins else {"member"}
        node_units = self.config.fabric_node_ous
        defined = {
            role: getattr(node_units, f"{role}_ou_identifier")
            for role in ROLES
            if node_units.enable and node_units.HasField(f"{role}_ou_identifier")
        }
        held = [role for name in units for role in defined if defined[role].organizational_unit_identifier == name]
        if defined and (len(held) != 1 or not vouched(defined[held[0]].certificate)):
            return None
        return frozenset(roles.union(held))


def _extension(holder: x509.Certificate | x509.CertificateRevocationList, kind: type[Extension]) -> Extension | None:
    return next((each.value for each in holder.extensions if isinstance(each.value, kind)), None)


def _issued(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (InvalidSignature, *_UNREADABLE):
        return False
    return True


def _is_sound(chain: Chain) -> bool:
    moment = chain[0].not_valid_before_utc + timedelta(seconds=1)
    for depth, certificate in enumerate(chain):
        if _extension(certificate, x509.NameConstraints):
            raise Unmodelled("an authority with name constraints")
        purposes = _extension(certificate, x509.ExtendedKeyUsage)
        if (
            not certificate.not_valid_before_utc <= moment <= certificate.not_valid_after_utc
            or any(each.critical and each.oid not in _MAY_BE_CRITICAL for each in certificate.extensions)
            or (purposes and _PURPOSES.isdisjoint(purposes))
            or (depth and not _may_certify(certificate, authorities_below=depth - 1))
        ):
            return False
    return True


def _may_certify(authority: x509.Certificate, authorities_below: int) -> bool:
    constraints = _extension(authority, x509.BasicConstraints)
    usage = _extension(authority, x509.KeyUsage)
    return (
        constraints is not None
        and constraints.ca
        and (constraints.path_length is None or authorities_below <= constraints.path_length)
        and (usage is None or usage.key_cert_sign)
    )
