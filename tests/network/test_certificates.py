"""Certificates that run out, move or are revoked: Fabric's, on real Fabric, and a node's."""

import json
from contextlib import closing

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from support import fabric
from support.chains import replayed
from support.commands import wait_until
from support.gateways import founded

from fl_core.base.errors import BadInput, Unavailable
from fl_core.ledger.consortium import expiry
from fl_core.ledger.consortium.folder import MANIFEST, Consortium
from fl_core.ledger.fabric.client import FabricLedger
from fl_core.ledger.protocol.identity import Authority, Identity, caller_of
from fl_core.messages import armour
from fl_core.messages.generated.node_pb2 import Credentials
from fl_nodes.client import renewal
from fl_nodes.client.session import connected
from gateway.federation.gateway_ca import Certificates
from gateway.federation.invites.auditors import GATEWAY_FILE, auditor_id, auditor_invite
from network import lifecycle
from network.org import revoke_auditor

SECOND = 1 / 86_400


@pytest.fixture
def folder(tmp_path):
    yield tmp_path / "federation"
    lifecycle.down(tmp_path / "federation")


def count(consortium, identity=None, **options):
    with closing(FabricLedger(consortium, identity or consortium.identity("Operator", "gateway"), **options)) as ledger:
        return fabric.run(ledger, ["increment", "n"])[0]


def replayed_count(consortium):
    with closing(FabricLedger(consortium, consortium.identity("Partner", "auditor"))) as ledger:
        return int(replayed(list(ledger.blocks(0)), genesis=consortium.genesis()).get("n"))


def test_the_warning_comes_half_a_year_ahead_and_a_renewal_keeps_keys_and_roles(tmp_path):
    consortium = Consortium.create(tmp_path, "embedded")
    before = consortium.identity("Operator", "gateway")
    expiry.renew(consortium, only_due=False, days=181)
    assert expiry.warnings(consortium) == [] == expiry.renew(consortium, only_due=True)
    Authority.load(consortium.home("Operator") / "ca").reissue(
        consortium.home("Operator") / "identities/gateway", days=179
    )
    (warning,) = expiry.warnings(consortium)
    assert "Operator's identities/gateway expires on" in warning and "fl-org renew" in warning
    assert expiry.renew(consortium, only_due=True) == ["Operator's identities/gateway"]
    after = consortium.identity("Operator", "gateway")
    assert expiry.warnings(consortium) == [] and after.key.public_key() == before.key.public_key()
    assert caller_of(after.creator).units == {"client", "gateway"}


@pytest.mark.fabric
@pytest.mark.parametrize("orderers", [1, 4])
def test_blocks_signed_under_certificates_that_have_expired_still_verify(folder, orderers):
    with lifecycle.fabric_up(folder, fabric.TOY, orderers):
        consortium = Consortium.load(folder)

    def counted_in_time():
        """On a busy machine the certificates may not last until the transaction."""
        lifecycle.down(folder)
        expiry.renew(consortium, only_due=False, days=next(lifetimes) * SECOND)
        try:
            fabric.resume(folder)
            return count(consortium)
        except Unavailable:
            return 0

    lifetimes = iter([12, 60])
    counted = wait_until(counted_in_time)
    wait_until(lambda: all(expiry.has_expired(each.certificate) for each in expiry.held(consortium) if each.issuer))
    assert "expired on" in expiry.warnings(consortium)[0]
    with pytest.raises(Unavailable):
        count(consortium, patience=0)

    assert fabric.up(folder).notes[0].startswith("renewed")
    assert count(consortium) == counted + 1 == replayed_count(consortium)


@pytest.mark.fabric
def test_peers_follow_listen_and_an_auditor_reaches_both_until_it_is_revoked(folder, tmp_path):
    fabric.up(folder)
    fabric.up(folder, listen="127.0.0.2")
    consortium = Consortium.load(folder)
    assert {each.host for each in consortium.endpoints if each.service == "peer"} == {"127.0.0.2"}
    assert {each.host for each in consortium.endpoints if each.service != "peer"} == {"127.0.0.1"}
    with pytest.raises(BadInput, match="will not do"):
        fabric.up(folder, listen="127.0.0.3", public_name="refuse")
    assert Consortium.load(folder) == consortium

    (folder / GATEWAY_FILE).write_text(json.dumps({}))
    kept, revoked = (auditor_invite(consortium, "Partner", False, 1) for _ in range(2))
    (tmp_path / MANIFEST).write_bytes(kept.manifest)
    remote = Consortium.load(tmp_path)
    kept, revoked = (
        Identity("Partner", each.certificate, load_pem_private_key(each.key, None)) for each in (kept, revoked)
    )
    assert [count(remote, revoked, through=name) for name in remote.organisations] == [1, 2]

    revoke_auditor.revoke_auditor(consortium, auditor_id(revoked.certificate), print)
    assert count(remote, kept) == 3 == replayed_count(consortium)
    for name in remote.organisations:
        with (
            closing(FabricLedger(remote, revoked, through=name, patience=0)) as ledger,
            pytest.raises(Unavailable, match="FORBIDDEN"),
        ):
            list(ledger.blocks(0))

    fabric.up(folder, listen="127.0.0.1")
    closed = Consortium.load(folder)
    assert {each.host for each in closed.endpoints} == {closed.listen} == {"127.0.0.1"}
    assert count(closed) == 4


def with_certificate_for(days, gateway, member):
    key = load_pem_private_key(member.folder.tls_key.read_bytes(), None)
    credentials = member.folder.require(Credentials)
    credentials.certificate = Certificates(gateway.home).authority.issue(key.public_key(), member.id.hex(), days=days)
    member.folder.keep(credentials)


def test_a_node_renews_its_certificates_in_time_or_comes_back_on_any_invite(tmp_path):
    with founded(tmp_path) as gateway:
        Authority.load(gateway.home.authority).reissue(gateway.home.shared_identity, days=30)
        gateway.start()
        member = gateway.join().member
        assert not renewal.renew_if_due(member)
        with_certificate_for(30, gateway, member)
        assert renewal.renew_if_due(member) and not renewal.renew_if_due(member)
        assert member.read().reply.participant.id == member.id

        with_certificate_for(-1, gateway, member)
        with pytest.raises(Unavailable, match="has expired"), connected(member.folder) as lapsed:
            lapsed.read()
        armour.save(tmp_path / "any.invite", gateway.invite())
        renewal.renew_expired(member.folder, tmp_path / "any.invite")
        with connected(member.folder) as revived:
            assert (revived.id, revived.read().head.enrolled) == (member.id, 1)
