import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from fabric_protos.common import common_pb2 as common
from fabric_protos.common.configtx_pb2 import Config
from fabric_protos.common.configuration_pb2 import Orderers
from fabric_protos.common.policies_pb2 import Policy, SignaturePolicyEnvelope
from fabric_protos.msp.msp_principal_pb2 import MSPPrincipal, MSPRole
from fabric_protos.peer.transaction_pb2 import ENDORSEMENT_POLICY_FAILURE
from support import forgery
from support.chains import (
    announcement,
    open_notebook,
    replayed,
    revocation_list,
    update_request,
    with_members,
)

from fl_core.base.errors import Failed, Unavailable
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.protocol.blocks import Signed, header_bytes
from fl_core.ledger.protocol.identity import Authority, Identity, new_key
from fl_core.ledger.validation.chain import CONFIGURATION, VALIDITY, BadBlock
from fl_core.ledger.validation.channel import Channel
from fl_core.ledger.validation.endorsed_read import endorsed_result
from fl_core.ledger.validation.policy import signature_policy


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return Consortium.create(tmp_path_factory.mktemp("ledger"), "embedded")


@pytest.fixture(scope="module")
def channel(keys):
    return Channel.from_block(keys.genesis())


@pytest.fixture(scope="module")
def ledger(keys):
    ledger = open_notebook(keys, clock=lambda: 1_234_567)
    ledger.submit("add", b"a")
    ledger.submit("add", b"a")
    yield ledger
    ledger.close()


def authority(keys, organisation="Partner"):
    return Authority.load(keys.home(organisation) / "ca")


def issued(by, *units, organisation="Partner", **options):
    key = new_key()
    return Identity(organisation, by.issue(key.public_key(), "someone", units=units, **options), key)


def intermediate(parent, ca=True):
    key, now = new_key(), datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string("CN=intermediate"))
        .issuer_name(x509.load_pem_x509_certificate(parent.certificate).subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.BasicConstraints(ca, None), True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .sign(parent.key, hashes.SHA256())
    )
    return Authority(certificate.public_bytes(serialization.Encoding.PEM), key)


def test_members_have_the_role_that_their_unit_names(keys, channel):
    assert (channel.name, channel.organisations) == ("fedwitness", ("Operator", "Partner"))
    assert channel.member(keys.identity("Partner", "auditor").creator).roles == {"member", "client"}
    assert channel.member(keys.identity("Partner", "peer").creator).roles == {"member", "peer"}


@pytest.mark.parametrize("units", [(), ("auditor",), ("peer", "client"), ("peer", "peer")])
def test_certificate_needs_exactly_one_role(keys, channel, units):
    assert channel.member(issued(authority(keys), *units).creator) is None


def test_one_organisation_cannot_certify_for_another(keys, channel):
    assert channel.member(issued(authority(keys, "Operator"), "peer").creator) is None


def test_certificate_for_tls_clients_only_is_no_members(keys, channel):
    units = {"enable": True, "peer_ou_identifier": {"organizational_unit_identifier": "node"}}
    renamed = Channel(channel.name, with_members(channel.config, "Partner", fabric_node_ous=units))
    assert renamed.member(issued(authority(keys), "node", hosts=["localhost"]).creator)
    assert not renamed.member(issued(authority(keys), "node").creator)


def test_expired_certificate_still_verifies(keys, channel):
    assert channel.member(issued(authority(keys), "peer", days=0).creator)


def test_only_the_lowest_authority_certifies_members(keys, channel):
    def under(middle, **fields):
        units = {"enable": True, "peer_ou_identifier": {"organizational_unit_identifier": "peer"}}
        fields |= {"intermediate_certs": [middle.certificate], "fabric_node_ous": units}
        return Channel(channel.name, with_members(channel.config, "Partner", **fields))

    root = authority(keys)
    middle, unfit = intermediate(root), intermediate(root, ca=False)
    peer = issued(middle, "peer").creator
    assert under(middle).member(peer) and not channel.member(peer)
    assert not under(middle).member(issued(root, "peer").creator)
    assert not under(unfit).member(issued(unfit, "peer").creator)
    assert not under(middle, revocation_list=[revocation_list(root, middle.certificate)]).member(peer)


def test_one_signer_meets_one_rule_however_often_it_signs(keys, channel):
    role = MSPPrincipal(principal=MSPRole(msp_identifier="Partner", role="MEMBER").SerializeToString())
    rule = {"n_out_of": {"n": 2, "rules": [{"signed_by": 0}] * 2}}
    two = signature_policy(SignaturePolicyEnvelope(rule=rule, identities=[role]))
    peer, admin = keys.identity("Partner", "peer"), keys.identity("Partner", "admin")
    respelled = Identity("Partner", peer.certificate + b"\n", peer.key)

    def signers(*identities):
        return channel.signers(Signed(each.creator, each.sign(b"m"), b"m") for each in identities)

    assert two(signers(peer, admin)) and signers(respelled)
    assert not two(signers(peer, peer, respelled))


def test_bft_block_needs_a_quorum_of_its_consenters(keys, channel, ledger):
    orderers = [issued(authority(keys, "Ordering"), "orderer", organisation="Ordering") for _ in range(4)]
    config = Config(channel_group=channel.config.channel_group)
    group = config.channel_group.groups["Orderer"]
    mapping = [{"id": n, "msp_id": "Ordering", "identity": o.certificate} for n, o in enumerate(orderers, 1)]
    group.values["Orderers"].value = Orderers(consenter_mapping=mapping).SerializeToString()
    quorum = SignaturePolicyEnvelope(
        rule={"n_out_of": {"n": 3, "rules": [{"signed_by": n} for n in range(4)]}},
        identities=[MSPPrincipal(principal_classification="IDENTITY", principal=o.creator) for o in orderers],
    )
    group.policies["BlockValidation"].policy.CopyFrom(Policy(type=Policy.SIGNATURE, value=quorum.SerializeToString()))
    block = next(ledger.blocks(2))

    def ordered_by(*numbers):
        metadata = common.Metadata(value=b"view")
        for number in numbers:
            named = common.IdentifierHeader(identifier=number, nonce=b"n").SerializeToString()
            signature = orderers[(number - 1) % 4].sign(b"view" + named + header_bytes(block.header))
            metadata.signatures.add(identifier_header=named, signature=signature)
        block.metadata.metadata[common.SIGNATURES] = metadata.SerializeToString()
        return Channel(channel.name, config).ordered(block)

    assert ordered_by(1, 2, 4)
    assert not ordered_by(1, 2) and not ordered_by(1, 2, 2) and not ordered_by(1, 2, 7)


def reconfigured(keys, ledger, new, signer, announced=None):
    """The chain with a configuration block between its two calls."""
    *before, last = ledger.blocks(0)
    request = update_request(Channel.from_block(before[0]).config, new, [keys.identity(*signer)])
    blocks = forgery.append(before, keys, [announcement(keys, announced or new, request)])
    return forgery.append(blocks, keys, last.data.data)


def assert_fails(blocks, number, check, words):
    with pytest.raises(BadBlock, match=words) as caught:
        replayed(blocks)
    assert (caught.value.block, caught.value.check) == (number, check)


def test_revocation_counts_from_its_block_on(keys, channel, ledger):
    revoked = revocation_list(authority(keys), keys.identity("Partner", "peer").certificate)
    new = with_members(channel.config, "Partner", revocation_list=[revoked])
    blocks = reconfigured(keys, ledger, new, ("Partner", "admin"))
    assert_fails(blocks, 4, VALIDITY, "endorsements")
    assert replayed(forgery.set_flags(blocks, 4, [ENDORSEMENT_POLICY_FAILURE])).get("a") == b"1"


@pytest.mark.parametrize("signer", [("Ordering", "admin"), ("Operator", "admin"), ("Partner", "peer")])
def test_only_its_own_admin_changes_an_organisations_root(keys, channel, ledger, signer):
    new = with_members(channel.config, "Partner", root_certs=[Authority.create("Partner CA").certificate])
    assert_fails(reconfigured(keys, ledger, new, signer), 3, CONFIGURATION, "lacks the signatures")


def test_configuration_other_than_the_signed_one_fails(keys, channel, ledger):
    signed = with_members(channel.config, "Partner", tls_root_certs=[])
    swapped = with_members(channel.config, "Partner", root_certs=[Authority.create("Partner CA").certificate])
    assert replayed(reconfigured(keys, ledger, signed, ("Partner", "admin"))).get("a") == b"2"
    assert_fails(reconfigured(keys, ledger, signed, ("Partner", "admin"), swapped), 3, CONFIGURATION, "yields")


def test_update_cannot_be_used_twice(keys, channel, ledger):
    new = with_members(channel.config, "Partner", tls_root_certs=[])
    blocks = reconfigured(keys, ledger, new, ("Partner", "admin"))
    request = update_request(channel.config, new, [keys.identity("Partner", "admin")])
    new.sequence += 1
    assert_fails(forgery.append(blocks, keys, [announcement(keys, new, request)]), 5, CONFIGURATION, "version")


def test_orderer_cannot_define_an_endorser_again_in_its_own_section(keys, channel, ledger):
    swapped = with_members(channel.config, "Partner", root_certs=[Authority.create("Partner CA").certificate])
    new = Config(sequence=1, channel_group=channel.config.channel_group)
    section = new.channel_group.groups["Orderer"]
    section.version += 1
    section.groups["Twin"].CopyFrom(swapped.channel_group.groups["Application"].groups["Partner"])
    section.groups["Twin"].values["MSP"].version = 0
    assert_fails(reconfigured(keys, ledger, new, ("Ordering", "admin")), 3, CONFIGURATION, "two ways")


@pytest.mark.filterwarnings("ignore:Parsed a serial number")
def test_damaged_configuration_never_ends_in_a_traceback(keys):
    rng, envelope = random.Random(3), keys.genesis().data.data[0]
    claims = [Signed(peer.creator, peer.sign(b"m"), b"m") for peer in forgery.peers(keys)]
    for _ in range(1000):
        damaged = bytearray(envelope)
        damaged[rng.randrange(len(damaged))] ^= 1 << rng.randrange(7)
        with suppress(Failed, Unavailable):
            channel = Channel.from_envelope(bytes(damaged))
            signers, policy = channel.signers(claims), channel.policy("/Channel/Application/Endorsement")
            assert not (policy and policy(signers)) or signers


def test_endorsed_read_gives_argument_result_and_time(channel, ledger):
    assert endorsed_result(ledger.endorse("get", b"a"), channel, "get") == (b"a", b"2", 1_234_567)


def test_endorsed_read_of_another_function_or_channel_is_refused(channel, ledger):
    with pytest.raises(Failed, match="answers 'add'"):
        endorsed_result(ledger.endorse("add", b"a"), channel, "get")
    with pytest.raises(Failed, match="on channel"):
        endorsed_result(ledger.endorse("get", b"a"), Channel("other", channel.config), "get")


def test_endorsed_read_needs_every_organisations_peer(keys, channel, ledger):
    operator = keys.identity("Operator", "peer")
    for second in (operator, keys.identity("Partner", "admin"), forgery.outsider("Partner", "peer")):
        envelope = forgery.reendorsed(ledger.endorse("get", b"a"), [operator, second])
        with pytest.raises(Failed, match="a peer of Partner"):
            endorsed_result(envelope.SerializeToString(), channel, "get")


def test_endorsed_error_is_refused(keys, channel, ledger):
    envelope = forgery.reendorsed(
        ledger.endorse("get", b"a"),
        forgery.peers(keys),
        lambda action: setattr(action.response, "status", 500),
    )
    with pytest.raises(Failed, match="500"):
        endorsed_result(envelope.SerializeToString(), channel, "get")


def test_no_changed_byte_alters_an_endorsed_read(channel, ledger):
    envelope = ledger.endorse("get", b"a")
    for at in range(len(envelope)):
        changed = envelope[:at] + bytes([envelope[at] ^ 1]) + envelope[at + 1 :]
        with suppress(Failed):
            assert endorsed_result(changed, channel, "get") == (b"a", b"2", 1_234_567)
