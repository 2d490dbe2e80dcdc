"""The replay against what only real Fabric makes: its lifecycle, Merkle summaries and reconfiguration."""

from contextlib import closing

import grpc
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from fabric_protos.common.common_pb2 import SUCCESS
from fabric_protos.orderer.ab_pb2_grpc import AtomicBroadcastStub
from fabric_protos.peer.transaction_pb2 import TxValidationCode as Code
from support import fabric, forgery
from support.chains import client_with, replayed, revocation_list, update_request, with_members

from fl_core.ledger.fabric.client import FabricLedger
from fl_core.ledger.protocol.blocks import committed_writes, flags_of
from fl_core.ledger.protocol.identity import Authority
from fl_core.ledger.protocol.proposal import propose
from fl_core.ledger.validation.chain import BadBlock
from fl_core.ledger.validation.channel import Channel
from fl_core.ledger.validation.endorsed_read import endorsed_result

pytestmark = pytest.mark.fabric


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    with fabric.toy_network(tmp_path_factory.mktemp("fabric")) as consortium:
        yield consortium


@pytest.fixture(scope="module")
def ledger(keys):
    with closing(FabricLedger(keys, keys.identity("Operator", "gateway"))) as ledger:
        yield ledger


def order(keys, ledger, envelope):
    """Goes straight to the orderer, and returns the block that the peer makes of it."""
    height = sum(1 for _ in ledger.blocks(0))
    credentials = grpc.ssl_channel_credentials(keys.tls_roots["Ordering"])
    with grpc.secure_channel(keys.endpoint("Ordering", "orderer").address, credentials) as connection:
        (answer,) = AtomicBroadcastStub(connection).Broadcast(iter([envelope]), timeout=30)
    assert answer.status == SUCCESS, answer.info
    return next(ledger.blocks(height, follow=True))


def prepared(keys, identity, *steps):
    return fabric.endorsed(keys, identity, propose(identity, "run", fabric.script(*steps)))


def test_endorsed_read_from_real_peers_verifies(keys, ledger):
    answer = endorsed_result(ledger.endorse("echo", b"hello"), Channel.from_block(keys.genesis()), "echo")
    assert answer[:2] == (b"hello", b"hello")


def test_ranges_of_every_shape_replay(keys, ledger):
    fabric.run(ledger, ["put", "other", "x"])
    for rows in (0, 50, 51, 52, 2550, 2551, 2601, 2602, 2700):
        fabric.run(ledger, ["fill", "row/", rows])
        fabric.run(ledger, ["scan", "row/"], ["put", "seen", str(rows)])
    stale = prepared(keys, keys.identity("Operator", "gateway"), ["scan", "row/"], ["put", "seen", "stale"])
    fabric.run(ledger, ["delete", "row/002699"])
    assert list(flags_of(order(keys, ledger, stale))) == [Code.PHANTOM_READ_CONFLICT]

    blocks = list(ledger.blocks(0))
    state = replayed(blocks, genesis=keys.genesis())
    mirror = dict(write for block in blocks for write in committed_writes(block))
    assert dict(state.scan("")) == {key: value for key, value in mirror.items() if value}
    assert state.get("seen") == b"2700"


@pytest.mark.parametrize("curve", [None, ec.SECP384R1(), ec.SECP521R1()], ids=["Ed25519", "P-384", "P-521"])
def test_a_member_with_another_kind_of_key(keys, ledger, curve):
    key = ec.generate_private_key(curve) if curve else ed25519.Ed25519PrivateKey.generate()
    client = client_with(key, keys)
    proposal = propose(client, "run", fabric.script(["put", "by", key.__class__.__name__]))
    assert list(flags_of(order(keys, ledger, fabric.endorsed(keys, client, proposal)))) == [Code.VALID]
    assert replayed(list(ledger.blocks(0)), genesis=keys.genesis()).get("by") == key.__class__.__name__.encode()


def test_replay_follows_a_real_revocation(keys, ledger):
    auditor = keys.identity("Partner", "auditor")
    assert list(flags_of(order(keys, ledger, prepared(keys, auditor, ["increment", "n"])))) == [Code.VALID]
    too_late = prepared(keys, auditor, ["increment", "n"])

    old = Channel.from_block(keys.genesis()).config
    revoked = revocation_list(Authority.load(keys.home("Partner") / "ca"), auditor.certificate)
    new = with_members(old, "Partner", revocation_list=[revoked])
    order(keys, ledger, update_request(old, new, [keys.identity("Partner", "admin")]))
    assert fabric.run(ledger, ["increment", "n"]) == [2]

    blocks = list(ledger.blocks(0))
    assert replayed(blocks, genesis=keys.genesis()).get("n") == b"2"
    with pytest.raises(BadBlock, match="no member of the channel signed it"):
        replayed(forgery.append(blocks, keys, [too_late.SerializeToString()]))
