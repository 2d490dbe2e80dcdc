"""The contract on a Fabric network that was there before. The tests run in order."""

import pytest
from support.foreign_network import CHANNEL, NAMES, foreign_network, msp_folder
from support.hosts import invite, loopback_hosts

from fedwitness.lab.data import sample
from fedwitness.lab.data.split import split
from fl_core.base.errors import BadInput, Unavailable
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.validation.channel import Channel
from network.fabric.admin import Administrator
from network.fabric.adopt import Existing, tls_roots_on
from network.org import cards

pytestmark = pytest.mark.fabric


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    with foreign_network(tmp_path_factory.mktemp("foreign")) as network:
        yield network


@pytest.fixture(scope="module")
def hosts(network, s3, tmp_path_factory):
    with loopback_hosts(tmp_path_factory.mktemp("existing"), *NAMES) as hosts:
        for host in hosts:
            host.environment |= s3.environment
        yield hosts


def described(network, name):
    peer, admin = network.endpoint(name, "peer").address, msp_folder(network, name, "admin")
    return [name, "--public-name", "127.0.0.1", "--channel", CHANNEL, "--peer", peer, "--msp", admin]


def test_what_will_not_do_is_refused_and_nothing_is_kept(network, tmp_path):
    admin, peer = msp_folder(network, NAMES[0], "admin"), network.endpoint(NAMES[0], "peer").address
    stranger = msp_folder(network, NAMES[1], "auditor")
    for problem, said, operator, existing in [
        (BadInput, "HOST:PORT", False, Existing(CHANNEL, "127.0.0.1", [admin], None)),
        (BadInput, "has its key", False, Existing(CHANNEL, peer, [admin.parent], None)),
        (BadInput, "OU=admin", False, Existing(CHANNEL, peer, [stranger], None)),
        (BadInput, "OU=gateway", True, Existing(CHANNEL, peer, [admin], None)),
        (BadInput, "no role in Org1MSP", False, Existing(CHANNEL, peer, [admin, stranger], None)),
        (Unavailable, "channel other cannot be read", False, Existing("other", peer, [admin], None)),
    ]:
        with pytest.raises(problem, match=said):
            cards.init(tmp_path, cards.InitOptions(NAMES[0], "127.0.0.1", operator, existing=existing))
        assert [path.name for path in tmp_path.iterdir() if path.suffix != ".lock"] == []

    card = cards.init(
        tmp_path, cards.InitOptions(NAMES[0], "127.0.0.1", existing=Existing(CHANNEL, peer, [admin], None))
    )
    with pytest.raises(BadInput, match="every organisation on the channel must take part"):
        tls_roots_on(Channel.from_block(Administrator(network, NAMES[0]).configuration_block()), [card])


def test_a_node_trains_though_one_organisation_came_after_the_genesis(network, hosts, s3):
    operator, partner = hosts
    (operator.folder / "federation.yaml").write_text("rounds: 1\nmin_participants: 1\n")
    operator.run(
        "fl-org", "init", *described(network, NAMES[0]), "--operator", "--msp", msp_folder(network, NAMES[0], "gateway")
    )
    partner.run("fl-org", "init", *described(network, NAMES[1]), "--ca", network.home(NAMES[1]) / "ca")
    partner.send("Org2MSP.card", operator)
    assert "Waiting for Org2MSP" in operator.run("fl-org", "join", "Org2MSP.card", "--store", s3.new_bucket(), "--yes")
    operator.send("federation.founding", partner)
    assert "is founded" in partner.run("fl-org", "join", "federation.founding", "--yes")
    operator.run("fabric-up")

    invite(partner, operator, "site")
    data = split(sample.FOLDER, partner.folder / "data", 8, dirichlet=None, seed=1)[0]
    said = partner.run("fl-node", "start", "--invite", "site.invite", "--data", data, "--until-done")
    assert f"genesis {operator.json('fl-org', 'status')['genesis']}" in said

    assert partner.json("audit", "verify", "--all")["result"] == "VERIFIED"


def test_an_identity_renewed_elsewhere_is_taken_in_and_the_network_is_never_stopped(network, hosts):
    operator, _ = hosts
    renewed = msp_folder(network, NAMES[0], "gateway")
    assert "restarted" in operator.run("fl-org", "renew", "--msp", renewed)
    held = Consortium.load(operator.folder / "federation").identity(NAMES[0], "gateway")
    assert held.certificate == (renewed / "signcerts/cert.pem").read_bytes()
    assert "round 1" in hosts[1].run("fl-node", "verify", "--round", 1)
    assert operator.json("fabric-down")["stopped"] == ["gateway", "chaincode-Org1MSP"]
    assert Administrator(network, NAMES[0]).configuration_block().header.number == 1
