"""The channel's first block: who its members are, who orders, and that every organisation must endorse.

It is made from public certificates alone.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fabric_protos.common import common_pb2 as common
from fabric_protos.common import configuration_pb2 as channel_values
from fabric_protos.common.configtx_pb2 import Config, ConfigEnvelope, ConfigGroup, ConfigPolicy, ConfigValue
from fabric_protos.common.policies_pb2 import (
    ImplicitMetaPolicy,
    Policy,
    SignaturePolicy,
    SignaturePolicyEnvelope,
)
from fabric_protos.msp import msp_config_pb2 as msp
from fabric_protos.msp.msp_principal_pb2 import MSPPrincipal, MSPRole
from fabric_protos.orderer import configuration_pb2 as orderer_values
from fabric_protos.orderer.etcdraft import configuration_pb2 as raft
from fabric_protos.peer.configuration_pb2 import AnchorPeer, AnchorPeers
from google.protobuf.message import Message

from ledger.contract import CHANNEL
from ledger.identity import ROLES
from ledger.proposal import new_header

ENDORSEMENT_POLICY = "/Channel/Application/Endorsement"
MAX_MESSAGE_BYTES = 100 * 1024 * 1024

# The gateway batches statements itself, so a block has nothing to wait for.
_BATCH_TIMEOUT = "2ms"


@dataclass(frozen=True)
class Server:
    host: str
    port: int
    tls_certificate: bytes


@dataclass(frozen=True)
class Member:
    name: str  # the MSP id
    root: bytes
    tls_root: bytes
    servers: tuple[Server, ...]  # its peers, or its orderers


def genesis_block(applications: Sequence[Member], ordering: Sequence[Member]) -> common.Block:
    channel = _group(
        groups={"Application": _application(applications), "Orderer": _ordering(ordering)},
        values={
            "HashingAlgorithm": channel_values.HashingAlgorithm(name="SHA256"),
            "BlockDataHashingStructure": channel_values.BlockDataHashingStructure(width=2**32 - 1),
            "Capabilities": _capability("V3_0"),
        },
        policies=_inherited_policies(),
    )
    _, header = new_header(b"", common.CONFIG, CHANNEL)
    config = ConfigEnvelope(config=Config(channel_group=channel)).SerializeToString(deterministic=True)
    payload = common.Payload(header=header, data=config).SerializeToString()
    envelope = common.Envelope(payload=payload).SerializeToString()

    metadata = [b""] * len(common.BlockMetadataIndex.keys())
    last_config = common.OrdererBlockMetadata(last_config=common.LastConfig(index=0)).SerializeToString()
    metadata[common.SIGNATURES] = common.Metadata(value=last_config).SerializeToString()
    return common.Block(
        header=common.BlockHeader(number=0, data_hash=hashlib.sha256(envelope).digest()),
        data=common.BlockData(data=[envelope]),
        metadata=common.BlockMetadata(metadata=metadata),
    )


def _application(members: Sequence[Member]) -> ConfigGroup:
    everyone = _implicit("ALL", "Endorsement")
    return _group(
        groups={member.name: _application_member(member) for member in members},
        values={"Capabilities": _capability("V2_5")},
        policies={**_inherited_policies(), "Endorsement": everyone, "LifecycleEndorsement": everyone},
    )


def _application_member(member: Member) -> ConfigGroup:
    anchors = [AnchorPeer(host=peer.host, port=peer.port) for peer in member.servers]
    return _group(
        groups={},
        values={"MSP": _msp(member), "AnchorPeers": AnchorPeers(anchor_peers=anchors)},
        policies={
            "Readers": _signed_by(member, "ADMIN", "PEER", "CLIENT"),
            "Writers": _signed_by(member, "ADMIN", "CLIENT"),
            "Admins": _signed_by(member, "ADMIN"),
            "Endorsement": _signed_by(member, "PEER"),
        },
    )


def _ordering(members: Sequence[Member]) -> ConfigGroup:
    consenters = [
        raft.Consenter(
            host=orderer.host,
            port=orderer.port,
            client_tls_cert=orderer.tls_certificate,
            server_tls_cert=orderer.tls_certificate,
        )
        for member in members
        for orderer in member.servers
    ]
    options = raft.Options(
        tick_interval="50ms",  # an election takes ten ticks or more, and nothing commits until it is over
        election_tick=10,
        heartbeat_tick=1,
        max_inflight_blocks=5,
        snapshot_interval_size=16 * 1024 * 1024,
    )
    consensus = raft.ConfigMetadata(consenters=consenters, options=options).SerializeToString()
    return _group(
        groups={member.name: _ordering_member(member) for member in members},
        values={
            "ConsensusType": orderer_values.ConsensusType(type="etcdraft", metadata=consensus),
            "BatchSize": orderer_values.BatchSize(
                max_message_count=500,
                absolute_max_bytes=MAX_MESSAGE_BYTES - 1024 * 1024,  # its block must fit a message too
                preferred_max_bytes=2 * 1024 * 1024,
            ),
            "BatchTimeout": orderer_values.BatchTimeout(timeout=_BATCH_TIMEOUT),
            "Capabilities": _capability("V2_0"),
        },
        policies={**_inherited_policies(), "BlockValidation": _implicit("ANY", "Writers")},
    )


def _ordering_member(member: Member) -> ConfigGroup:
    addresses = [f"{orderer.host}:{orderer.port}" for orderer in member.servers]
    return _group(
        groups={},
        values={"MSP": _msp(member), "Endpoints": channel_values.OrdererAddresses(addresses=addresses)},
        policies={
            "Readers": _signed_by(member, "MEMBER"),
            "Writers": _signed_by(member, "MEMBER"),
            "Admins": _signed_by(member, "ADMIN"),
        },
    )


def _msp(member: Member) -> msp.MSPConfig:
    units = {
        f"{role}_ou_identifier": msp.FabricOUIdentifier(certificate=member.root, organizational_unit_identifier=role)
        for role in ROLES
    }
    config = msp.FabricMSPConfig(
        name=member.name,
        root_certs=[member.root],
        tls_root_certs=[member.tls_root],
        crypto_config=msp.FabricCryptoConfig(signature_hash_family="SHA2", identity_identifier_hash_function="SHA256"),
        fabric_node_ous=msp.FabricNodeOUs(enable=True, **units),
    )
    return msp.MSPConfig(config=config.SerializeToString())


def _capability(name: str) -> channel_values.Capabilities:
    return channel_values.Capabilities(capabilities={name: channel_values.Capability()})


def _inherited_policies() -> dict[str, Policy]:
    return {
        "Readers": _implicit("ANY", "Readers"),
        "Writers": _implicit("ANY", "Writers"),
        "Admins": _implicit("MAJORITY", "Admins"),
    }


def _implicit(rule: str, sub_policy: str) -> Policy:
    value = ImplicitMetaPolicy(rule=rule, sub_policy=sub_policy).SerializeToString()
    return Policy(type=Policy.IMPLICIT_META, value=value)


def _signed_by(member: Member, *roles: str) -> Policy:
    """One signature, in any of `roles`."""
    principals = [
        MSPPrincipal(principal=MSPRole(msp_identifier=member.name, role=role).SerializeToString()) for role in roles
    ]
    any_one = SignaturePolicy.NOutOf(n=1, rules=[SignaturePolicy(signed_by=i) for i in range(len(roles))])
    envelope = SignaturePolicyEnvelope(rule=SignaturePolicy(n_out_of=any_one), identities=principals)
    return Policy(type=Policy.SIGNATURE, value=envelope.SerializeToString())


def _group(
    groups: Mapping[str, ConfigGroup], values: Mapping[str, Message], policies: Mapping[str, Policy]
) -> ConfigGroup:
    return ConfigGroup(
        groups=groups,
        values={k: ConfigValue(value=v.SerializeToString(), mod_policy="Admins") for k, v in values.items()},
        policies={k: ConfigPolicy(policy=v, mod_policy="Admins") for k, v in policies.items()},
        mod_policy="Admins",
    )
