"""Making one organisation's keys in its home, a folder that is named after it:

ca/  tls-ca/        its two authorities
identities/<name>/  who signs for it
tls/<server>/       its servers' TLS keys, and the one with which its peer calls its chaincode
auditors/           the certificates of the auditors that it has invited
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fl_core.base.endpoints import DOCKER_HOST, LOOPBACK, Endpoint
from fl_core.ledger.protocol.identity import CERTIFICATE_FILE, Authority, Identity, new_key
from fl_core.messages.generated.organisations_pb2 import Card

CHAINCODE_CLIENT = "chaincode-client"
UNITS = {"admin": ("admin",), "peer": ("peer",), "auditor": ("client", "auditor"), "gateway": ("client", "gateway")}


def make_member(home: Path, endpoints: Sequence[Endpoint], *, operator: bool) -> Card.Member:
    identities = {name: units for name, units in UNITS.items() if operator or name != "gateway"}
    return _make(home, identities, endpoints)


def make_ordering(home: Path, endpoints: Sequence[Endpoint]) -> Card.Member:
    orderers = [each.name for each in endpoints if each.service == "orderer"]
    return _make(home, {"admin": ("admin",)} | dict.fromkeys(["orderer", *orderers], ("orderer",)), endpoints)


def make_identity(home: Path, name: str, units: Sequence[str]) -> None:
    key = new_key()
    certificate = Authority.load(home / "ca").issue(key.public_key(), f"{home.name} {name}", units=units)
    Identity(home.name, certificate, key).save(home / "identities" / name)


def make_tls(home: Path, endpoints: Sequence[Endpoint]) -> tuple[bytes, dict[Endpoint, bytes]]:
    """Makes a TLS authority and the servers' keys, and returns its certificate and that of each of `endpoints`."""
    authority = Authority.create(f"{home.name} TLS CA")
    authority.save(home / "tls-ca")

    def issue(name: str, hosts: Sequence[str]) -> bytes:
        key = new_key()
        certificate = authority.issue(key.public_key(), name, hosts=list(dict.fromkeys(hosts)))
        Identity(home.name, certificate, key).save(home / "tls" / name)
        return certificate

    certificates = {}
    for endpoint in endpoints:
        hosts = [endpoint.host, LOOPBACK]
        if endpoint.service == "chaincode":
            hosts.append(DOCKER_HOST)
            issue(CHAINCODE_CLIENT, ())
        certificates[endpoint] = issue(endpoint.name, hosts)
    return authority.certificate, certificates


def server_on_card(endpoint: Endpoint) -> Card.Server:
    return Card.Server(service=endpoint.service, number=endpoint.number, host=endpoint.host, port=endpoint.port)


def endpoints_of(member: Card.Member) -> list[Endpoint]:
    return [Endpoint(member.name, each.service, each.host, each.port, each.number) for each in member.servers]


def _make(home: Path, identities: Mapping[str, Sequence[str]], endpoints: Sequence[Endpoint]) -> Card.Member:
    """Makes an organisation's authorities and keys, and returns their public part."""
    home.mkdir(mode=0o700, parents=True)
    authority = Authority.create(f"{home.name} CA")
    authority.save(home / "ca")
    for name, units in identities.items():
        make_identity(home, name, units)
    tls_root, certificates = make_tls(home, [each for each in endpoints if each.organisation == home.name])
    member = Card.Member(name=home.name, root=authority.certificate, tls_root=tls_root)
    for endpoint, certificate in certificates.items():
        server = server_on_card(endpoint)
        if endpoint.service == "orderer":
            server.tls_certificate = certificate
            server.identity = (home / "identities" / endpoint.name / CERTIFICATE_FILE).read_bytes()
        member.servers.append(server)
    return member
