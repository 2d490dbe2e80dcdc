"""Makes the channel's first block: who its members are, who orders, and that every organisation must endorse.

It is made from public certificates alone.
"""

from collections.abc import Mapping, Sequence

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
from fabric_protos.orderer.smartbft import configuration_pb2 as bft
from fabric_protos.peer.configuration_pb2 import AnchorPeer, AnchorPeers
from google.protobuf.message import Message

from fl_core.ledger.contract_api import CHANNEL
from fl_core.ledger.protocol.blocks import data_hash
from fl_core.ledger.protocol.identity import ROLES, creator_of
from fl_core.ledger.protocol.proposal import new_header
from fl_core.messages.generated.organisations_pb2 import Card

Member = Card.Member

ENDORSEMENT_POLICY = "/Channel/Application/Endorsement"
MAX_MESSAGE_BYTES = 100 * 1024 * 1024
BFT_ORDERERS = 4  # the fewest that can outvote a dishonest one

# The gateway batches statements itself, so a block has nothing to wait for.
_BATCH_TIMEOUT = "2ms"


def channel_config(applications: Sequence[Member], ordering: Sequence[Member]) -> Config:
    channel = _group(
        groups={"Application": _application(applications), "Orderer": _ordering(ordering)},
        values={
            "HashingAlgorithm": channel_values.HashingAlgorithm(name="SHA256"),
            "BlockDataHashingStructure": channel_values.BlockDataHashingStructure(width=2**32 - 1),
            "Capabilities": _capability("V3_0"),
        },
        policies=_inherited_policies(),
    )
    return Config(channel_group=channel)


def genesis_block(config: Config, channel: str = CHANNEL) -> common.Block:
    _, header = new_header(b"", common.CONFIG, channel)
    announced = ConfigEnvelope(config=config).SerializeToString(deterministic=True)
    payload = common.Payload(header=header, data=announced).SerializeToString()
    envelope = common.Envelope(payload=payload).SerializeToString()

    metadata = [b""] * len(common.BlockMetadataIndex.keys())
    last_config = common.OrdererBlockMetadata(last_config=common.LastConfig(index=0)).SerializeToString()
    metadata[common.SIGNATURES] = common.Metadata(value=last_config).SerializeToString()
    return common.Block(
        header=common.BlockHeader(number=0, data_hash=data_hash([envelope])),
        data=common.BlockData(data=[envelope]),
        metadata=common.BlockMetadata(metadata=metadata),
    )


def every_peer(organisations: Sequence[str]) -> SignaturePolicyEnvelope:
    return _any_of(len(organisations), [_role(name, "PEER") for name in organisations])


def quorum_of(orderers: int) -> int:
    """Returns how many orderers make a quorum, so that any two share an honest one. Below four it is a majority."""
    faults = (orderers - 1) // 3
    return (orderers + faults + 2) // 2


def _application(members: Sequence[Member]) -> ConfigGroup:
    everyone = _implicit("ALL", "Endorsement")
    return _group(
        groups={member.name: _application_member(member) for member in members},
        values={"Capabilities": _capability("V2_5")},
        policies={
            **_inherited_policies(),
            "Admins": _implicit("ALL", "Admins"),  # or a majority could put the others out
            "Endorsement": everyone,
            "LifecycleEndorsement": everyone,
        },
    )


def _application_member(member: Member) -> ConfigGroup:
    anchors = [AnchorPeer(host=peer.host, port=peer.port) for peer in _serving(member, "peer")]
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
    orderers = [(member.name, orderer) for member in members for orderer in _serving(member, "orderer")]
    consensus, validation = (_bft if len(orderers) >= BFT_ORDERERS else _raft)(orderers)
    return _group(
        groups={member.name: _ordering_member(member) for member in members},
        values={
            **consensus,
            "BatchSize": orderer_values.BatchSize(
                max_message_count=500,
                absolute_max_bytes=MAX_MESSAGE_BYTES - 1024 * 1024,  # its block must fit a message too
                preferred_max_bytes=2 * 1024 * 1024,
            ),
            "BatchTimeout": orderer_values.BatchTimeout(timeout=_BATCH_TIMEOUT),
            "Capabilities": _capability("V2_0"),
        },
        policies={**_inherited_policies(), "BlockValidation": validation},
    )


def _raft(orderers: Sequence[tuple[str, Card.Server]]) -> tuple[dict[str, Message], Policy]:
    options = raft.Options(
        tick_interval="50ms",  # an election takes ten ticks or more, and nothing commits until it is over
        election_tick=10,
        heartbeat_tick=1,
        max_inflight_blocks=5,
        snapshot_interval_size=16 * 1024 * 1024,
    )
    consenters = [raft.Consenter(**_reached_at(orderer)) for _, orderer in orderers]
    metadata = raft.ConfigMetadata(consenters=consenters, options=options).SerializeToString()
    consensus = orderer_values.ConsensusType(type="etcdraft", metadata=metadata)
    return {"ConsensusType": consensus}, _implicit("ANY", "Writers")


def _bft(orderers: Sequence[tuple[str, Card.Server]]) -> tuple[dict[str, Message], Policy]:
    # A dead leader is replaced well within the minute that a client gives a commit.
    options = bft.Options(
        request_batch_max_interval=_BATCH_TIMEOUT,
        incoming_message_buffer_size=200,
        request_pool_size=10_000,
        request_forward_timeout="2s",
        request_complain_timeout="5s",
        request_auto_remove_timeout="3m",
        view_change_resend_interval="2s",
        view_change_timeout="10s",
        leader_heartbeat_timeout="10s",
        leader_heartbeat_count=10,
        collect_timeout="1s",
        leader_rotation=bft.Options.ROTATION_OFF,
    )
    consenters = [
        channel_values.Consenter(id=number, msp_id=name, identity=orderer.identity, **_reached_at(orderer))
        for number, (name, orderer) in enumerate(orderers, 1)
    ]
    signers = [
        MSPPrincipal(
            principal_classification=MSPPrincipal.IDENTITY,
            principal=creator_of(name, orderer.identity),
        )
        for name, orderer in orderers
    ]
    quorum = _any_of(quorum_of(len(orderers)), signers)
    values = {
        "ConsensusType": orderer_values.ConsensusType(type="BFT", metadata=options.SerializeToString()),
        "Orderers": channel_values.Orderers(consenter_mapping=consenters),
    }
    return values, Policy(type=Policy.SIGNATURE, value=quorum.SerializeToString())


def _reached_at(orderer: Card.Server) -> dict[str, object]:
    tls = orderer.tls_certificate
    return {"host": orderer.host, "port": orderer.port, "client_tls_cert": tls, "server_tls_cert": tls}


def _serving(member: Member, service: str) -> list[Card.Server]:
    return [server for server in member.servers if server.service == service]


def _ordering_member(member: Member) -> ConfigGroup:
    addresses = [f"{orderer.host}:{orderer.port}" for orderer in _serving(member, "orderer")]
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
    """Returns the policy that one signature of `member` meets, in any of `roles`."""
    any_one = _any_of(1, [_role(member.name, role) for role in roles])
    return Policy(type=Policy.SIGNATURE, value=any_one.SerializeToString())


def _role(organisation: str, role: str) -> MSPPrincipal:
    return MSPPrincipal(principal=MSPRole(msp_identifier=organisation, role=role).SerializeToString())


def _any_of(count: int, principals: Sequence[MSPPrincipal]) -> SignaturePolicyEnvelope:
    enough = SignaturePolicy.NOutOf(n=count, rules=[SignaturePolicy(signed_by=i) for i in range(len(principals))])
    return SignaturePolicyEnvelope(rule=SignaturePolicy(n_out_of=enough), identities=principals)


def _group(
    groups: Mapping[str, ConfigGroup], values: Mapping[str, Message], policies: Mapping[str, Policy]
) -> ConfigGroup:
    return ConfigGroup(
        groups=groups,
        values={k: ConfigValue(value=v.SerializeToString(), mod_policy="Admins") for k, v in values.items()},
        policies={k: ConfigPolicy(policy=v, mod_policy="Admins") for k, v in policies.items()},
        mod_policy="Admins",
    )
