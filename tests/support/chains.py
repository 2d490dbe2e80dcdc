"""A small contract on the embedded ledger, and configuration updates, for tests of the ledger itself."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature
from fabric_protos.common import common_pb2 as common
from fabric_protos.common import configtx_pb2 as configtx
from fabric_protos.msp.msp_config_pb2 import FabricMSPConfig, MSPConfig

from fl_core.ledger.contract_api import CHANNEL, NotReady, Refused
from fl_core.ledger.embedded import EmbeddedLedger
from fl_core.ledger.protocol.blocks import header_hash
from fl_core.ledger.protocol.identity import Authority, creator_of
from fl_core.ledger.protocol.proposal import new_header, sign_envelope
from fl_core.ledger.validation.chain import ChainValidator
from fl_core.ledger.world_state import WorldState


def notebook(call, state):
    key = call.argument.decode()
    if call.function == "get":
        return state.get(key) or b""
    if call.function == "count":
        state.put("count", count := b"%d" % len(state.scan(key)))
        return count
    if call.function == "fill":
        for number in range(int(key)):
            state.put(f"row/{number:05}", b"x")
        return b""
    if call.function == "delete":
        state.delete(key)
        return b""
    state.put(key, value := b"%d" % (int(state.get(key) or 0) + 1))
    if call.function != "add":
        raise {"refuse": Refused, "wait": NotReady, "crash": ZeroDivisionError}[call.function]("not today")
    return value


def open_notebook(consortium, name="gateway", **options):
    return EmbeddedLedger(consortium, consortium.identity("Operator", name), lambda: notebook, **options)


def replayed(blocks, on_valid=None, genesis=None):
    state = WorldState(":memory:")
    replay = ChainValidator(state, header_hash((genesis or blocks[0]).header))
    for block in blocks:
        replay.apply(block, on_valid)
    return state


def revocation_list(authority, certificate):
    now = datetime.now(UTC)
    serial = x509.load_pem_x509_certificate(certificate).serial_number
    return (
        x509.CertificateRevocationListBuilder()
        .issuer_name(x509.load_pem_x509_certificate(authority.certificate).subject)
        .last_update(now)
        .next_update(now + timedelta(days=1))
        .add_revoked_certificate(x509.RevokedCertificateBuilder().serial_number(serial).revocation_date(now).build())
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.key.public_key()), False)
        .sign(authority.key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )


def client_with(key, consortium, organisation="Partner"):
    """A client whose key is of a kind that this project never makes itself."""
    authority = Authority.load(consortium.home(organisation) / "ca")
    certificate = authority.issue(key.public_key(), "a client", units=["client"])

    def sign(message):
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            return key.sign(message)
        r, s = decode_dss_signature(key.sign(message, ec.ECDSA(hashes.SHA256())))
        return encode_dss_signature(r, min(s, key.curve.group_order - s))

    return SimpleNamespace(creator=creator_of(organisation, certificate), sign=sign)


def with_members(config, organisation, **fields):
    """The next configuration, in which `fields` replace those of an application organisation's MSP."""
    changed = configtx.Config(sequence=config.sequence + 1, channel_group=config.channel_group)
    value = changed.channel_group.groups["Application"].groups[organisation].values["MSP"]
    members = FabricMSPConfig.FromString(MSPConfig.FromString(value.value).config)
    for name in fields:
        members.ClearField(name)
    members.MergeFrom(FabricMSPConfig(**fields))
    value.value = MSPConfig(config=members.SerializeToString()).SerializeToString()
    value.version += 1
    return changed


def update_request(old, new, signers, channel=CHANNEL):
    update = configtx.ConfigUpdate(channel_id=channel, read_set=old.channel_group, write_set=new.channel_group)
    signed = configtx.ConfigUpdateEnvelope(config_update=update.SerializeToString())
    for signer in signers:
        header = common.SignatureHeader(creator=signer.creator, nonce=b"nonce").SerializeToString()
        signed.signatures.add(signature_header=header, signature=signer.sign(header + signed.config_update))
    return _envelope(signers[0], common.CONFIG_UPDATE, signed, channel)


def announcement(consortium, config, request):
    announced = configtx.ConfigEnvelope(config=config, last_update=request)
    return _envelope(consortium.identity("Ordering", "orderer"), common.CONFIG, announced).SerializeToString()


def _envelope(identity, kind, message, channel=CHANNEL):
    _, header = new_header(identity.creator, kind, channel)
    payload = common.Payload(header=header, data=message.SerializeToString())
    return sign_envelope(identity, common.Envelope(payload=payload.SerializeToString()))
