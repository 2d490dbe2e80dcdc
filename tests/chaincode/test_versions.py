"""The version of the rules in force: how it is set, and what an earlier one refuses."""

from contextlib import closing
from dataclasses import replace

import pytest
from support.releases import release_ending_at, upgrade
from support.stage import Stage, staged

from chaincode import contract, versions
from chaincode.later_fields import SIGNED_BODIES, refuse_later_fields
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import records_pb2 as pb


@pytest.fixture
def old(tmp_path):
    with release_ending_at(versions.V1):
        stage = Stage(tmp_path / "federation")
    with closing(stage):
        yield stage


def test_a_new_federation_is_founded_at_the_newest_version(tmp_path):
    with staged(tmp_path / "federation") as stage:
        assert stage.state.in_force is versions.in_force_at(stage.state.federation, 0) is versions.NEWEST


def test_an_upgrade_takes_every_organisation(old):
    *others, last = [each.name for each in old.state.federation.charter.organisations]
    for name in others * 2:
        old.submit("upgrade", pb.Upgrade(version=2), name, "admin")
        assert old.state.in_force is versions.V1
    old.submit("upgrade", pb.Upgrade(version=2), last, "admin")
    federation = old.state.federation
    (upgraded_ms,) = federation.upgraded_ms
    assert old.state.in_force is versions.in_force_at(federation, upgraded_ms) is versions.V2
    assert versions.in_force_at(federation, upgraded_ms - 1) is versions.V1
    assert not old.state.upgrades.all()


def test_a_later_function_waits_for_its_version(old, monkeypatch):
    monkeypatch.setitem(contract.FUNCTIONS, "enrol", replace(contract.FUNCTIONS["enrol"], since=2))
    with pytest.raises(Refused, match="needs version 2 of the rules"):
        old.enrol(1)
    upgrade(old)
    old.enrol(1)


def test_version_1_refuses_a_later_field():
    with pytest.raises(Refused, match=r"Charter\.version needs later rules"):
        refuse_later_fields(versions.V1, pb.View(federation=pb.Federation(charter=pb.Charter(version=2))))


def test_every_signed_body_that_version_1_takes_is_looked_into():
    kinds = [function.argument for function in contract.FUNCTIONS.values() if function.since == 1]
    waiting, signed = [kind.DESCRIPTOR for kind in [*kinds, *SIGNED_BODIES.values()]], set()
    while waiting:
        for field in waiting.pop().fields:
            if field.message_type and field.number < versions.V1.fields_below:
                waiting.append(field.message_type)
                if field.message_type.name == "Signed":
                    signed.add(f"{field.containing_type.name}.{field.name}")
    assert signed == set(SIGNED_BODIES)
