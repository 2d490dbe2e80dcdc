"""An auditor reads every organisation's peer, and notices when they differ."""

from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from fabric_protos.common.configtx_pb2 import Config
from fabric_protos.common.policies_pb2 import ImplicitMetaPolicy
from support import forgery
from support.chains import announcement, update_request
from support.stage import staged

from fedwitness.audit.check_result import Status
from fedwitness.audit.evidence import contract_replay, verifier
from fedwitness.audit.evidence.checkpoint import Chain
from fl_core.base.errors import Unavailable
from fl_core.ledger.consortium.organisation import make_member
from fl_core.ledger.protocol.blocks import header_hash
from fl_core.ledger.protocol.genesis import channel_config
from fl_core.ledger.validation.chain import BadBlock
from fl_core.ledger.validation.channel import Channel
from fl_core.ledger.world_state import WorldState


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    with staged(tmp_path_factory.mktemp("honest"), rounds=2) as stage:
        stage.enrol(2)
        stage.serve()
        yield stage


@pytest.fixture
def follow(honest, tmp_path):
    def serving(blocks):
        def read(start):
            if blocks is None:
                raise Unavailable("it does not answer")
            return iter(blocks[start:])

        return SimpleNamespace(blocks=read)

    def run(first, second):
        with closing(WorldState(tmp_path / "checkpoint")) as state:
            chain = Chain(state, header_hash(honest.consortium.genesis().header))
            _, (finding,) = chain.follow({"A's peer": serving(first), "B's peer": serving(second)})
            return finding, state.height

    return run


def test_a_peer_that_holds_blocks_back_hides_nothing(honest, follow):
    blocks = honest.blocks()
    finding, height = follow(blocks[:-3], blocks)
    assert (finding.status, height) == (Status.INCOMPLETE, len(blocks))
    assert f"is behind, with {len(blocks) - 3} of {len(blocks)} blocks" in finding.detail
    assert "behind the checkpoint" in follow(blocks[:-3], blocks)[0].detail


def test_a_peer_with_another_block(honest, follow):
    blocks = honest.blocks()
    forked = forgery.reendorse(blocks, honest.consortium, 8, forgery.peers(honest.consortium))
    with pytest.raises(BadBlock, match=r"Block 8 fails the peers agree check: B's peer"):
        follow(blocks, forked)


def test_a_peer_with_other_flags(honest, follow):
    with pytest.raises(BadBlock, match=r"Block 8 fails the peers agree check: B's peer"):
        follow(honest.blocks(), forgery.flip_flag(honest.blocks(), 8))


def test_both_peers_cut_short(honest, follow):
    blocks = honest.blocks()
    follow(blocks, blocks)
    with pytest.raises(BadBlock, match="cut short"):
        follow(blocks[:-1], blocks[:-1])


@pytest.fixture
def other_release(monkeypatch):
    """While it is entered, audits are made by a verifier that never runs the contract."""

    @contextmanager
    def running(stamps=True):
        with monkeypatch.context() as patch:
            patch.setattr(contract_replay, "apply", lambda replay, block: replay.apply(block))
            patch.setattr(verifier, "code_digest", lambda: "another")
            if not stamps:  # as the first release
                patch.setattr(verifier, "adopt", lambda state: [])
                patch.setattr(verifier, "stamp", lambda state: None)
            yield

    return running


@pytest.mark.parametrize("stamps", [True, False])
def test_what_another_verifier_let_pass_is_checked_again(honest, follow, other_release, stamps):
    blocks = honest.blocks()
    last = len(blocks) - 1
    forged = forgery.endorse_other_writes(blocks, honest.consortium, last, {"erased/0000000001": b"\x01"}, None)
    follow(blocks[:3], blocks[:3])
    with other_release(stamps):
        assert follow(forged, forged)[1] == len(blocks)
    with pytest.raises(BadBlock, match=f"Block {last} fails the contract rules check"):
        follow(forged, forged)


def test_another_verifiers_checkpoint_still_shows_a_fork_or_a_cut(honest, follow, other_release):
    blocks = honest.blocks()
    forked = forgery.reendorse(blocks, honest.consortium, 8, forgery.peers(honest.consortium))
    with other_release():
        follow(blocks, blocks)
    with pytest.raises(BadBlock, match="Block 8 fails the saved checkpoint check"):
        follow(forked, forked)
    with pytest.raises(BadBlock, match="cut short"):
        follow(blocks[:-1], blocks[:-1])
    assert follow(blocks, blocks)[1] == len(blocks)


def test_a_peer_that_does_not_answer_is_no_pass(honest, follow):
    assert follow(None, honest.blocks())[0].status == Status.INCOMPLETE
    with pytest.raises(Unavailable):
        follow(None, None)


def test_an_organisation_that_joins_the_channel_later_need_not_endorse(honest, follow, tmp_path):
    *before, last = honest.blocks()
    keys, old = honest.consortium, Channel.from_block(before[0]).config
    new = Config.FromString(old.SerializeToString())
    application = new.channel_group.groups["Application"]
    newcomer = make_member(tmp_path / "Newcomer", (), operator=False)
    application.groups["Newcomer"].CopyFrom(
        channel_config([newcomer], []).channel_group.groups["Application"].groups["Newcomer"]
    )
    policy = application.policies["Endorsement"]
    policy.policy.value = ImplicitMetaPolicy(sub_policy="Endorsement", rule="MAJORITY").SerializeToString()
    policy.version += 1
    application.version += 1
    new.sequence += 1
    request = update_request(old, new, [keys.identity(name, "admin") for name in keys.organisations])
    blocks = forgery.append(before, keys, [announcement(keys, new, request)])
    blocks = forgery.append(blocks, keys, last.data.data)
    assert follow(blocks, blocks)[1] == len(blocks)
