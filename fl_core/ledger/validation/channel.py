"""Reads one configuration of a channel: its organisations, who belongs to them, and its policies.

A `Channel` trusts the configuration that it is given. Pin the genesis hash before relying on one.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from fabric_protos.common import common_pb2 as common
from fabric_protos.common.configtx_pb2 import Config, ConfigEnvelope, ConfigGroup
from fabric_protos.common.configuration_pb2 import Capabilities, Orderers
from fabric_protos.msp.identities_pb2 import SerializedIdentity

from fl_core.ledger.protocol.blocks import Malformed, Signed, data_hash, decode, header_bytes, open_envelope
from fl_core.ledger.protocol.identity import creator_of
from fl_core.ledger.validation.msp import Member, Membership
from fl_core.ledger.validation.policy import Policy, any_in_role, nobody, policy_at

_ROOT = "/Channel/"


class Channel:
    """One configuration of a channel, against which signatures and policies are checked."""

    def __init__(self, name: str, config: Config) -> None:
        self.name = name
        self.config = config
        self._takes_ed25519 = "V3_0" in _capabilities(config.channel_group)
        self._memberships: dict[str, Membership] = {}
        self.groups = self._admit("Application")  # each application organisation's group, by MSP id
        self.organisations = tuple(sorted(self.groups))
        if not self.organisations or not self._admit("Orderer"):
            raise Malformed("the configuration lacks an application or an ordering organisation")
        # Without it, transactions were validated by the rules of Fabric 1.
        self.has_lifecycle = not _capabilities(config.channel_group.groups["Application"]).isdisjoint({"V2_0", "V2_5"})
        values = config.channel_group.groups["Orderer"].values
        mapping = decode(Orderers, values["Orderers"].value).consenter_mapping if "Orderers" in values else []
        self._consenters = {
            each.id: creator_of(each.msp_id, each.identity)
            for each in reversed(mapping)  # the first of an id is the one that counts
        }
        self.member = lru_cache(maxsize=1024)(self._member)
        self.policy = lru_cache(maxsize=256)(self._policy)

    @classmethod
    def from_block(cls, block: common.Block) -> "Channel":
        """Reads a configuration block. Its data is held to its header, so the header's hash pins it."""
        envelopes = block.data.data
        if len(envelopes) != 1 or data_hash(envelopes) != block.header.data_hash:
            raise Malformed(f"block {block.header.number} does not hold the one configuration its header names")
        return cls.from_envelope(envelopes[0])

    @classmethod
    def from_envelope(cls, envelope: bytes) -> "Channel":
        opened = open_envelope(envelope)
        if opened.header.type != common.CONFIG:
            raise Malformed("the envelope is not a channel's configuration")
        return cls(opened.header.channel_id, decode(ConfigEnvelope, opened.payload.data).config)

    def signers(self, claims: Iterable[Signed]) -> list[Member]:
        """Returns the distinct members whose signatures are good. Other claims count for nothing."""
        found: dict[tuple[str, bytes], Member] = {}
        for claim in claims:
            member = self.member(claim.signer)
            if member is None or (member.organisation, member.certified) in found:
                continue
            if member.signed(claim.signature, claim.message):
                found[member.organisation, member.certified] = member
        return list(found.values())

    def value_of(self, organisation: str, key: str) -> bytes:
        """Returns one of the values in an application organisation's part of the configuration."""
        application = self.config.channel_group.groups["Application"]
        return application.groups[self.groups[organisation]].values[key].value

    def authorities(self) -> bytes:
        """Returns the PEM certificates of those who issue the application organisations' identities."""
        configs = [self._memberships[name].config for name in self.organisations]
        return b"\n".join(pem for config in configs for pem in (*config.root_certs, *config.intermediate_certs))

    def without_a_peer_among(self, signers: Sequence[Member]) -> list[str]:
        return [name for name in self.organisations if not any_in_role(name, "peer")(signers)]

    def ordered(self, block: common.Block) -> bool:
        """Says whether the signatures on the block's header satisfy the BlockValidation policy."""
        signers = self.signers(self._block_signatures(block))
        return bool(signers) and (self.policy("/Channel/Orderer/BlockValidation") or nobody)(signers)

    def _block_signatures(self, block: common.Block) -> Iterator[Signed]:
        entries = block.metadata.metadata
        metadata = decode(common.Metadata, entries[common.SIGNATURES] if entries else b"")
        for each in metadata.signatures:
            if each.signature_header:
                named = each.signature_header
                signer = decode(common.SignatureHeader, named).creator
            else:
                named = each.identifier_header
                identifier = decode(common.IdentifierHeader, named).identifier
                signer = self._consenters.get(identifier, b"") if named else b""
            yield Signed(signer, each.signature, metadata.value + named + header_bytes(block.header))

    def _admit(self, section: str) -> dict[str, str]:
        sections = self.config.channel_group.groups
        admitted = {}
        for name, group in sections[section].groups.items() if section in sections else ():
            if "MSP" not in group.values:
                raise Malformed(f"the organisation {name!r} has no members")
            membership = Membership(group.values["MSP"].value, takes_ed25519=self._takes_ed25519)
            # Or the orderers, who alone govern their section, could give an endorser a new root.
            if self._memberships.setdefault(membership.name, membership).config != membership.config:
                raise Malformed(f"the organisation {membership.name!r} is defined in two ways")
            admitted[membership.name] = name
        return admitted

    def _member(self, serialized: bytes) -> Member | None:
        try:
            identity = decode(SerializedIdentity, serialized)
        except Malformed:
            return None
        membership = self._memberships.get(identity.mspid)
        return membership.member(identity.id_bytes) if membership else None

    def _policy(self, path: str) -> Policy | None:
        policy = policy_at(self.config.channel_group, path.removeprefix(_ROOT))
        if policy is None:
            return None
        remembered = lru_cache(maxsize=256)(policy)  # the same few members sign nearly everything
        return lambda signers: remembered(tuple(signers))


def _capabilities(group: ConfigGroup) -> set[str]:
    if "Capabilities" not in group.values:
        return set()
    return set(decode(Capabilities, group.values["Capabilities"].value).capabilities)
