from contextlib import closing

from support.stage import staged

from chaincode.federation_yaml import Settings
from gateway.core.coordinator import Coordinator
from network.governance import proposals

SMALL = {"input_shape": (2,), "classes": 2, "min_participants": 1}


def test_an_operator_alone_only_proposes_rules_and_can_withdraw_them(tmp_path):
    with staged(tmp_path, rounds=2) as stage:
        consortium = stage.consortium
    (consortium.home("Partner") / "identities/admin").rename(tmp_path / "elsewhere")
    for rounds, proposed in [(5, ["change rounds from 2 to 5"]), (2, [])]:
        gateway = Coordinator(consortium, Settings(rounds=rounds, **SMALL))
        with closing(gateway), gateway.mirror.reading() as state:
            assert state.federation.rules.rounds == 2
            assert [each.text for each in proposals.proposals(state)] == proposed
