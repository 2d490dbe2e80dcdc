"""Every kind of caller that docs/access.md names, for one staged federation."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_pem_private_key
from support.stage import id_of

from fl_core.ledger.consortium.folder import ORDERING
from fl_core.ledger.protocol.identity import Authority, Identity, new_key, public_der
from gateway.federation.invites.sites import make_invites

PAGE = Path(__file__).parents[2] / "docs" / "access.md"
PARTICIPANTS = ("participant", "another participant", "revoked", "departed")


@dataclass(frozen=True)
class Row:
    of: str
    call: str
    case: str
    allowed: frozenset


def table(heading):
    section = PAGE.read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    lines = re.findall(r"^\|(.*)\|$", section, re.MULTILINE)[2:]
    return [[cell.strip(" `") for cell in line.split("|")] for line in lines]


def rows(of):
    found = [Row(*cells, frozenset(filter(None, who.split(", ")))) for *cells, who in table("Who gets through")]
    return [row for row in found if row.of == of]


def identities(stage):
    """`stage.keys` are those of PARTICIPANTS. Whoever belongs to no organisation claims to be the operator's."""
    consortium, certificates, name = stage.consortium, stage.gateway.certificates, id_of(stage.keys[0]).hex()
    partner, invite = Authority.load(consortium.home("Partner") / "ca"), make_invites(consortium, 1, 1)[0]

    def issued(authority, organisation, name, *units, days=1):
        key = new_key()
        return Identity(organisation, authority.issue(key.public_key(), name, units=units, days=days), key)

    found = {}
    for caller, signing_key in zip(PARTICIPANTS, stage.keys, strict=True):
        key = new_key()
        credentials = certificates.for_participant(id_of(signing_key), public_der(key))
        found[caller] = Identity("Operator", credentials.certificate, key)
    for organisation in consortium.organisations:
        for role in ("admin", "auditor", "peer"):
            found[f"{organisation.lower()}'s {role}"] = consortium.identity(organisation, role)
    false_gateway = issued(partner, "Partner", "Operator gateway", "client", "gateway")
    return found | {
        "anonymous": None,
        "stranger": issued(Authority.create("Operator CA"), "Operator", name, "admin", "gateway", "auditor"),
        "invite holder": Identity("Operator", invite.tls_certificate, load_pem_private_key(invite.tls_key, None)),
        "shared": Identity.load(stage.gateway.home.shared_identity, "Operator"),
        "gateway": consortium.identity("Operator", "gateway"),
        "updates auditor": issued(partner, "Partner", "auditor 1", "client", "auditor"),
        "one-sided auditor": issued(partner, "Partner", "auditor 3", "client", "auditor"),
        "expired auditor": issued(partner, "Partner", "auditor 2", "client", "auditor", days=-1 / 1440),
        "ordering admin": consortium.identity(ORDERING, "admin"),
        "false participant": issued(partner, "Partner", name, "client"),
        "false gateway": false_gateway,
        "false operator": replace(false_gateway, organisation="Operator"),
    }
