"""Adopts a Fabric network that somebody else made: takes in its MSP folders, and checks that its channel will do."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from fabric_protos.common.common_pb2 import Block

from fl_core.base.endpoints import Endpoint, split_address
from fl_core.base.errors import BadInput, Unavailable
from fl_core.base.files import write_private
from fl_core.ledger.consortium.expiry import BORROWED
from fl_core.ledger.consortium.folder import Consortium, home_in
from fl_core.ledger.consortium.organisation import UNITS, endpoints_of, make_identity, make_tls, server_on_card
from fl_core.ledger.protocol.identity import Authority, Identity, PrivateKey, units_of
from fl_core.ledger.validation.channel import Channel
from fl_core.ledger.validation.msp import Membership
from fl_core.messages.generated.organisations_pb2 import Card
from network.fabric.admin import Administrator
from network.fabric.listen import host_named

_ROLES = ("admin", "gateway", "auditor")
_LARGEST_FILE = 1 << 20


@dataclass(frozen=True)
class Existing:
    """The channel, peer and identities of a Fabric network that somebody else runs."""

    channel: str
    peer: str  # HOST:PORT
    msps: Sequence[Path]
    authority: Path | None  # a folder with the organisation's CA certificate and key


def described(channel: str | None, peer: str | None, msps: Sequence[Path], authority: Path | None) -> Existing | None:
    if channel and peer and msps:
        return Existing(channel.strip(), peer.strip(), msps, authority)
    if channel or peer or msps or authority:
        raise BadInput("a network that already exists takes all of --channel, --peer and --msp")
    return None


def adopt(folder: Path, existing: Existing, chaincode: Endpoint, *, operator: bool) -> Card.Member:
    """Copies the identities into a new home, and tries the administrator's on the peer."""
    name, home = chaincode.organisation, home_in(folder, chaincode.organisation)
    host, port = split_address(existing.peer)
    if not port:
        raise BadInput(f"--peer takes HOST:PORT, not {existing.peer}")
    identities = identities_in(existing.msps, name)
    if "admin" not in identities:
        raise BadInput("give the MSP folder of an administrator with --msp: one whose certificate has OU=admin")
    borrow(home, identities)
    if existing.authority:
        Authority(*_pair(existing.authority, existing.authority)).save(home / "ca")
        for role in ("auditor", "gateway") if operator else ("auditor",):
            if role not in identities:
                make_identity(home, role, UNITS[role])
    elif operator and "gateway" not in identities:
        raise BadInput("the gateway needs an identity with OU=client and OU=gateway: give its --msp, or give --ca")
    make_tls(home, [chaincode])

    tls_roots = [
        pem for msp in existing.msps for kind in ("tlscacerts", "tlsintermediatecerts") for pem in _files(msp / kind)
    ]
    if not tls_roots:
        raise BadInput(f"{existing.msps[0]} has no tlscacerts; put the TLS authority of {name}'s peer there")
    servers = map(server_on_card, (Endpoint(name, "peer", host_named(host), port), chaincode))
    member = Card.Member(name=name, tls_root=b"\n".join(dict.fromkeys(tls_roots)), servers=servers)
    _, newest = channel_blocks(folder, Card(member=member, channel=existing.channel))
    require_members(Channel.from_block(newest), [Identity.load(each, name) for each in (home / "identities").iterdir()])
    return member


def identities_in(msps: Sequence[Path], organisation: str) -> dict[str, Identity]:
    """Loads the identities of the MSP folders, keyed by the role that each certificate gives."""
    found: dict[str, Identity] = {}
    for msp in msps:
        certificate, key = _pair(msp / "signcerts", msp / "keystore")
        roles = [role for role in _ROLES if role in units_of(x509.load_pem_x509_certificate(certificate))]
        if not roles:
            raise BadInput(f"the certificate in {msp} has none of the organisational units {', '.join(_ROLES)}")
        found |= dict.fromkeys(roles, Identity(organisation, certificate, key))
    return found


def borrow(home: Path, identities: Mapping[str, Identity]) -> None:
    for role, identity in identities.items():
        write_private(home / "identities" / role / BORROWED, b"")
        identity.save(home / "identities" / role)


def require_members(channel: Channel, identities: Sequence[Identity]) -> None:
    for identity in identities:
        member = channel.member(identity.creator)
        if member is None or member.roles == {"member"}:
            raise BadInput(
                f"the channel {channel.name} gives one of these certificates no role in {identity.organisation}; "
                "check the MSP id, the authority, and that the organisation has NodeOUs"
            )


def channel_blocks(folder: Path, card: Card) -> tuple[Block, Block]:
    """Fetches the genesis block and the newest configuration block from the organisation's own peer."""
    name, (peer, _) = card.member.name, endpoints_of(card.member)
    alone = Consortium(folder, "fabric", (name,), (peer,), {name: card.member.tls_root}, card.channel, False, True)
    admin = Administrator(alone, name)
    try:
        newest = admin.configuration_block()
        with closing(admin.ledger()) as ledger:
            return next(ledger.blocks(0)), newest
    except Unavailable as problem:
        said = str(problem).replace("; `fabric-up` starts it", " over TLS, or its certificate is not for that name")
        raise Unavailable(f"the channel {card.channel} cannot be read from its first block. {said}") from problem


def tls_roots_on(channel: Channel, cards: Sequence[Card]) -> dict[str, bytes]:
    """Returns each organisation's TLS roots, and refuses a channel that the federation could not run on."""
    if sorted(card.member.name for card in cards) != list(channel.organisations):
        raise BadInput(
            f"every organisation on the channel must take part, and no other: {channel.name} has "
            f"{', '.join(channel.organisations)}. For fewer, make a channel of their own"
        )
    groups = channel.config.channel_group.groups["Application"].groups
    if not any(group.values["AnchorPeers"].value for group in groups.values() if "AnchorPeers" in group.values):
        raise BadInput(f"{channel.name} has no anchor peers, so its peers cannot find each other; add them first")
    configs = {name: Membership(groups[group].values["MSP"].value).config for name, group in channel.groups.items()}
    return {name: b"\n".join([*each.tls_root_certs, *each.tls_intermediate_certs]) for name, each in configs.items()}


def _pair(certificates: Path, keys: Path) -> tuple[bytes, PrivateKey]:
    """Finds a certificate and its key by their contents, since file names vary and a keystore keeps old keys."""
    private = []
    for pem in _files(keys):
        try:
            private.append(serialization.load_pem_private_key(pem, password=None))
        except (ValueError, TypeError, UnsupportedAlgorithm):
            continue
    for pem in _files(certificates):
        try:
            certificate = x509.load_pem_x509_certificate(pem)
        except ValueError:
            continue
        for key in private:
            if (
                isinstance(key, PrivateKey)
                and key.curve.name == "secp256r1"
                and key.public_key() == certificate.public_key()
            ):
                return certificate.public_bytes(serialization.Encoding.PEM), key
    raise BadInput(f"no certificate in {certificates} has its key in {keys}, as P-256 in PEM with no password")


def _files(folder: Path) -> list[bytes]:
    files = [path for path in sorted(folder.glob("*")) if path.is_file() and not path.name.startswith(".")]
    return [path.read_bytes().removeprefix(b"\xef\xbb\xbf") for path in files if path.stat().st_size < _LARGEST_FILE]
