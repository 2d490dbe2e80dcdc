"""`fl-node check` and `start` before enrolment. The handshake itself is tested with the worked example."""

from contextlib import closing

import pytest

from chaincode.federation_yaml import Settings
from fedwitness.lab.simulation.federation import Simulation
from fl_core.base.errors import BadInput
from fl_core.messages import armour
from fl_core.messages.generated.node_pb2 import Setup
from fl_nodes.client.link import GrpcLink
from fl_nodes.commands import preflight, start
from fl_nodes.journal import NodeFolder
from gateway.federation.invites.sites import make_invites


@pytest.fixture
def invite(tmp_path, monkeypatch):
    monkeypatch.setattr(GrpcLink, "shake_hands", lambda self: None)
    monkeypatch.setattr(GrpcLink, "enrol", lambda self, request: pytest.fail("the invite was spent"))
    with closing(Simulation(tmp_path / "federation", Settings(columns=("age",), classes=2), [])) as simulation:
        armour.save(tmp_path / "site.invite", make_invites(simulation.consortium, 1, 1)[0])
    return tmp_path / "site.invite"


def checked(invite, rows):
    (invite.parent / "t.csv").write_text("age,label\n" + rows)
    found = preflight.check(NodeFolder(invite.parent / "node"), invite, Setup(data=str(invite.parent / "t.csv")))
    return preflight.exit_status(found), preflight.render(found)


def test_every_bad_row_is_listed_and_the_step_is_not_called_a_pass(invite):
    status, text = checked(invite, "old,0\n" * 20)
    assert status == 2 and "SKIPPED" in text and all(f"row {row}, column age" in text for row in range(2, 22))


def test_unscaled_inputs_and_equal_rows_are_pointed_out(invite):
    status, text = checked(invite, "900,0\n900,1\n")
    assert status == 0 and "`mean` and `std`" in text and "--id-column tells rows apart" in text


def test_an_expired_invite_fails(invite, monkeypatch):
    monkeypatch.setattr(preflight, "now_ms", lambda: 2**42)
    status, text = checked(invite, "1,0\n2,1\n")
    assert status == 1 and "the invite expired" in text


def test_a_step_that_fails_does_not_cost_the_invite(invite, tmp_path):
    (tmp_path / "t.csv").write_text("age,label\n1,0\n2,1\n")
    (tmp_path / "mine.py").write_text("def step(model, inputs, labels): return 1 / 0")
    options = {"data": tmp_path / "t.csv", "step": f"{tmp_path}/mine.py:step"}
    with pytest.raises(BadInput, match="ZeroDivisionError"):
        start.run_node(tmp_path / "node", invite=invite, **options)
    assert not (tmp_path / "node").exists()
