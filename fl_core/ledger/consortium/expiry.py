"""Warns of certificates that run out, and renews them. A renewal keeps the key, and needs nobody's consent."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509

from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.protocol.identity import CERTIFICATE_DAYS, Authority

NOTICE = timedelta(days=180)
BORROWED = "borrowed"  # marks an identity that was issued elsewhere

_ISSUERS = {"identities": "ca", "tls": "tls-ca"}


def expiry_of(certificate: bytes) -> datetime:
    return x509.load_pem_x509_certificate(certificate).not_valid_after_utc


def has_expired(certificate: bytes) -> bool:
    return expiry_of(certificate) < datetime.now(UTC)


def is_due(certificate: bytes) -> bool:
    return expiry_of(certificate) - datetime.now(UTC) < NOTICE


@dataclass(frozen=True)
class HeldCertificate:
    """A certificate whose key is in this folder."""

    folder: Path
    label: str
    issuer: Path | None  # None for an authority's own

    @property
    def certificate(self) -> bytes:
        return Authority.load(self.folder).certificate

    @property
    def is_renewable(self) -> bool:
        """Says whether we issued it. One from an MSP folder is its owner's to renew, and may hold more than ours."""
        return self.issuer is not None and not (self.folder / BORROWED).exists()


def held(consortium: Consortium) -> list[HeldCertificate]:
    found = []
    for name in filter(consortium.holds, consortium.tls_roots):
        home = consortium.home(name)
        for kind, issuer in _ISSUERS.items():
            found += [
                HeldCertificate(each, f"{name}'s {kind}/{each.name}", home / issuer)
                for each in sorted((home / kind).glob("*/"))
            ]
            if (home / issuer).exists():
                found.append(HeldCertificate(home / issuer, f"{name}'s {issuer}", None))
    return found


def renew(consortium: Consortium, *, only_due: bool, days: float = CERTIFICATE_DAYS) -> list[str]:
    """Renews certificates and returns their labels. A running server has yet to be restarted."""
    renewed = []
    for each in held(consortium):
        if each.issuer and each.is_renewable and (not only_due or is_due(each.certificate)):
            Authority.load(each.issuer).reissue(each.folder, days=days)
            renewed.append(each.label)
    return renewed


def warnings(consortium: Consortium) -> list[str]:
    """Returns one line for each remedy, about the certificate that needs it soonest."""
    lines: dict[str, str] = {}
    for each in sorted(held(consortium), key=lambda each: expiry_of(each.certificate)):
        if is_due(each.certificate):
            end = expiry_of(each.certificate)
            tense = "expired" if has_expired(each.certificate) else "expires"
            lines.setdefault(_remedy(each), f"the certificate of {each.label} {tense} on {end:%Y-%m-%d}")
    return [f"{line}; {remedy}" for remedy, line in lines.items()]


def _remedy(due: HeldCertificate) -> str:
    if due.issuer is None:
        return "nodes pin an authority, so it cannot be renewed: found a new federation"
    if due.is_renewable:
        return "run `fl-org renew`"
    return "get a new one from its authority, and run `fl-org renew --msp FOLDER`"
