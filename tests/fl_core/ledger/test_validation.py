import random
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from fabric_protos.common import common_pb2 as common
from fabric_protos.common.configtx_pb2 import Config
from fabric_protos.common.configuration_pb2 import Capabilities, Capability
from fabric_protos.ledger.rwset.kvrwset.kv_rwset_pb2 import HashedRWSet, KVRWSet
from fabric_protos.ledger.rwset.rwset_pb2 import TxReadWriteSet
from fabric_protos.peer.policy_pb2 import ApplicationPolicy
from fabric_protos.peer.transaction_pb2 import TxValidationCode as Code
from google.protobuf.message import DecodeError
from support import forgery
from support.chains import announcement, client_with, open_notebook, replayed, update_request

from fl_core.base.errors import Unavailable
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import CHAINCODE, LIFECYCLE
from fl_core.ledger.embedded import endorsed_envelope, write_set
from fl_core.ledger.protocol.blocks import committed_writes, header_hash, parse_transaction
from fl_core.ledger.protocol.proposal import propose, sign_envelope
from fl_core.ledger.validation.chain import GENESIS, HASH_CHAIN, ORDERER_SIGNATURE, VALIDITY, BadBlock, ChainValidator
from fl_core.ledger.validation.chaincode_definitions import definition_entries
from fl_core.ledger.validation.channel import Channel
from fl_core.ledger.world_state import WorldState


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    consortium = Consortium.create(tmp_path_factory.mktemp("ledger"), "embedded")
    ledger = open_notebook(consortium)
    for call in [("add", b"a"), ("add", b"a"), ("fill", b"60"), ("count", b"row/"), ("add", b"b")]:
        ledger.submit(*call)
    gateway, blocks = consortium.identity("Operator", "gateway"), list(ledger.blocks(0))

    def call(function, argument, endorsers=None, edit=None, signer=gateway):
        endorsers = endorsers or forgery.peers(consortium)
        envelope = forgery.reendorsed(ledger.endorse(function, argument), endorsers, edit)
        return sign_envelope(signer, envelope).SerializeToString()

    def write(chaincode, writes, endorsers=None, edit=None, **options):
        proposal = propose(gateway, "write", b"", chaincode=chaincode, **options)
        envelope = endorsed_envelope(proposal, [], chaincode, write_set(writes), b"").SerializeToString()
        envelope = forgery.reendorsed(envelope, endorsers or forgery.peers(consortium), edit)
        return sign_envelope(gateway, envelope).SerializeToString()

    def then(envelopes, flags=None, after=blocks):
        return forgery.append(after, consortium, envelopes, flags)

    operator = [consortium.identity("Operator", "peer")]
    yield SimpleNamespace(keys=consortium, blocks=blocks, call=call, write=write, then=then, operator=operator)
    ledger.close()


def assert_fails(blocks, number, check, words="", genesis=None):
    with pytest.raises(BadBlock) as caught:
        replayed(blocks, genesis=genesis)
    assert (caught.value.block, caught.value.check) == (number, check)
    assert words in str(caught.value)


def assert_flagged(chain, envelopes, flags):
    """The block passes with these flags, and fails with any one of them flipped."""
    blocks = chain.then(envelopes, flags)
    for place in range(len(flags)):
        assert_fails(forgery.flip_flag(blocks, 7, place), 7, VALIDITY)
    return replayed(blocks)


def adding(namespace, effects=None, collection=None):
    def edit(action):
        results = TxReadWriteSet.FromString(action.results)
        found = [each for each in results.ns_rwset if each.namespace == namespace]
        target = found[0] if found else results.ns_rwset.add(namespace=namespace)
        if collection:
            target.collection_hashed_rwset.add(collection_name=collection, hashed_rwset=effects.SerializeToString())
        else:
            target.rwset += effects.SerializeToString()
        action.results = results.SerializeToString()

    return edit


def test_honest_chain_gives_each_call_the_state_before_it(chain):
    seen = []
    state = replayed(chain.blocks, lambda call, before: seen.append((call.function, before.get("a"), call.result)))
    assert seen[:2] == [("add", None, b"1"), ("add", b"1", b"2")] and len(seen) == 5
    assert dict(state.scan("")) == dict(write for block in chain.blocks for write in committed_writes(block))
    assert state.origin("a") == (3, parse_transaction(chain.blocks[3].data.data[0]).tx_id)
    assert (state.height, state.head_hash) == (7, header_hash(chain.blocks[-1].header))


def test_another_genesis_fails(chain, tmp_path):
    assert_fails(chain.blocks, 0, GENESIS, genesis=Consortium.create(tmp_path, "embedded").genesis())


def test_another_configuration_under_the_pinned_header_fails(chain, tmp_path):
    forged = forgery.copied(chain.blocks)
    forged[0].data.CopyFrom(Consortium.create(tmp_path, "embedded").genesis().data)
    assert_fails(forged, 0, GENESIS)


def test_checkpoint_of_another_ledger_fails(chain):
    with pytest.raises(BadBlock, match="another genesis"):
        ChainValidator(replayed(chain.blocks), bytes(32))


def test_flipped_flag_fails_and_names_the_transaction(chain):
    tx_id = parse_transaction(chain.blocks[3].data.data[0]).tx_id
    assert_fails(forgery.flip_flag(chain.blocks, 3), 3, VALIDITY, tx_id)


@pytest.mark.parametrize("flags", [[], [0, 0]])
def test_missing_or_extra_flag_fails(chain, flags):
    assert_fails(forgery.set_flags(chain.blocks, 3, flags), 3, VALIDITY)


def test_dropped_block_fails(chain):
    assert_fails(forgery.drop(chain.blocks, 3), 3, HASH_CHAIN)


def test_repeated_block_fails(chain):
    assert_fails([*chain.blocks, chain.blocks[-1]], 7, HASH_CHAIN)


def test_reordered_blocks_fail(chain):
    assert_fails(forgery.reorder(chain.blocks, 2, 3), 2, HASH_CHAIN)


def test_blocks_reordered_by_the_orderer_fail(chain):
    assert_fails(forgery.rechain(forgery.reorder(chain.blocks, 2, 3), chain.keys, 2), 2, VALIDITY)


def test_block_from_a_fork_fails(chain):
    fork = forgery.endorse_other_writes(chain.blocks, chain.keys, 5, {"count": b"0"})
    assert_fails([*chain.blocks[:6], fork[6]], 6, HASH_CHAIN)


def test_swapped_transaction_fails(chain):
    forged = forgery.copied(chain.blocks)
    forged[6].data.data[0] = chain.call("add", b"c")
    assert_fails(forged, 6, HASH_CHAIN)


def test_transactions_run_together_fail(chain):
    first, second = chain.call("add", b"c"), chain.call("add", b"d")
    forged = forgery.set_flags(chain.then([first, second]), 7, [0])
    forged[7].data.data[:] = [first + second]
    assert_fails(forged, 7, HASH_CHAIN, "one signed envelope")


def test_block_resigned_from_outside_fails(chain):
    forged = forgery.resign(chain.blocks, 4, forgery.outsider("Ordering", "orderer"))
    assert_fails(forged, 4, ORDERER_SIGNATURE)


def test_block_resigned_by_a_peer_fails(chain):
    assert_fails(forgery.resign(chain.blocks, 4, chain.operator[0]), 4, ORDERER_SIGNATURE)


def test_stripped_endorsement_fails(chain):
    assert_fails(forgery.strip_endorsement(chain.blocks, chain.keys, 3), 3, VALIDITY, "endorsements")


def test_endorsement_from_outside_fails(chain):
    assert_fails(forgery.endorse_from_outside(chain.blocks, chain.keys, 3), 3, VALIDITY, "endorsements")


@pytest.mark.parametrize("second", [("Operator", "peer"), ("Partner", "auditor"), ("Partner", "admin")])
def test_only_the_other_peer_is_a_second_endorser(chain, second):
    envelope = chain.call("add", b"c", [*chain.operator, chain.keys.identity(*second)])
    assert_flagged(chain, [envelope], [Code.ENDORSEMENT_POLICY_FAILURE])


def test_writes_that_both_organisations_forged_are_left_for_the_contract_to_catch(chain):
    writes = []
    forged = forgery.endorse_other_writes(chain.blocks, chain.keys, 3, {"a": b"99"})
    replayed(forged, lambda call, _: writes.append(call.writes))
    assert writes[1] == {"a": b"99"}


def test_transaction_that_its_creator_did_not_sign_is_invalid(chain):
    assert_flagged(chain, [chain.call("add", b"c", signer=chain.operator[0])], [Code.BAD_CREATOR_SIGNATURE])


def test_argument_changed_after_endorsement_is_invalid(chain):
    envelope = common.Envelope.FromString(chain.call("count", b"zzzz"))
    envelope.payload = envelope.payload.replace(b"\x04zzzz", b"\x04yyyy", 1)
    sign_envelope(chain.keys.identity("Operator", "gateway"), envelope)
    assert_flagged(chain, [envelope.SerializeToString()], [Code.INVALID_ENDORSER_TRANSACTION])


def test_transaction_for_another_channel_is_invalid(chain):
    assert_flagged(chain, [chain.write(CHAINCODE, {"a": b"9"}, channel="other")], [Code.TARGET_CHAIN_NOT_FOUND])


def test_call_of_an_undefined_chaincode_is_invalid(chain):
    assert_flagged(chain, [chain.write("other", {"a": b"9"})], [Code.INVALID_CHAINCODE])


def test_junk_that_was_ordered_is_invalid_and_no_fault(chain):
    junk = common.Envelope(payload=b"\xff", signature=b"x").SerializeToString()
    assert_flagged(chain, [junk, chain.call("add", b"c")], [Code.BAD_PAYLOAD, Code.VALID])


def test_an_id_counts_once(chain):
    blind = chain.call("fill", b"1")
    flags = [Code.DUPLICATE_TXID, Code.VALID, Code.DUPLICATE_TXID]
    assert_flagged(chain, [chain.blocks[4].data.data[0], blind, blind], flags)


def test_second_write_from_one_read_conflicts(chain):
    envelopes = [chain.call("add", b"a"), chain.call("add", b"a")]
    assert assert_flagged(chain, envelopes, [Code.VALID, Code.MVCC_READ_CONFLICT]).get("a") == b"3"
    assert_fails(chain.then(envelopes, [Code.VALID, Code.PHANTOM_READ_CONFLICT]), 7, VALIDITY)
    flagged = chain.then(envelopes, [Code.VALID, Code.MVCC_READ_CONFLICT])[7]
    assert list(committed_writes(flagged)) == [("a", b"3")]


def test_deleting_an_absent_key_conflicts_with_a_read_in_the_same_block(chain):
    envelopes = [chain.call("delete", b"c"), chain.call("add", b"c")]
    assert_flagged(chain, envelopes, [Code.VALID, Code.MVCC_READ_CONFLICT])


@pytest.mark.parametrize("prefix", [b"row/", b"row/0000"], ids=["summarised", "listed"])
@pytest.mark.parametrize("change", [("add", b"row/00001x"), ("delete", b"row/00001"), ("fill", b"1")])
def test_change_inside_a_range_that_was_read_conflicts(chain, prefix, change):
    envelopes = [chain.call(*change), chain.call("count", prefix)]
    assert_flagged(chain, envelopes, [Code.VALID, Code.PHANTOM_READ_CONFLICT])


def defining(chain, name, policy, endorsers=None):
    reference = ApplicationPolicy(channel_config_policy_reference=policy)
    return chain.write(LIFECYCLE, definition_entries(name, "2", reference), endorsers)


def test_one_organisation_cannot_redefine_the_chaincode(chain):
    weaker = defining(chain, CHAINCODE, "/Channel/Application/Operator/Endorsement", chain.operator)
    assert_flagged(chain, [weaker], [Code.ENDORSEMENT_POLICY_FAILURE])


def test_one_endorsement_fails_even_under_a_definition_that_allows_it(chain):
    weaker = defining(chain, CHAINCODE, "/Channel/Application/Operator/Endorsement")
    alone = chain.call("add", b"a", chain.operator)
    assert_fails(chain.then([alone], after=chain.then([weaker])), 8, VALIDITY, "a peer of Partner")
    assert_flagged(chain, [weaker, alone], [Code.VALID, Code.ENDORSEMENT_POLICY_FAILURE])


def test_write_to_our_records_from_another_chaincode_fails(chain):
    defined = chain.then([defining(chain, "other", "/Channel/Application/Endorsement")])
    assert replayed(chain.then([chain.write("other", {"a": b"9"})], after=defined)).get("a") == b"2"
    reaching = chain.write("other", {}, edit=adding(CHAINCODE, write_set({"a": b"9"})))
    assert_fails(chain.then([reaching], after=defined), 8, VALIDITY, "another chaincode")


def test_an_organisation_approves_in_its_own_collection_only(chain):
    hashed = HashedRWSet(hashed_reads=[{"key_hash": b"k"}], hashed_writes=[{"key_hash": b"k", "value_hash": b"v"}])
    approvals = [
        chain.write(LIFECYCLE, {}, chain.operator, adding(LIFECYCLE, hashed, f"_implicit_org_{name}"))
        for name in ("Partner", "Operator", "Operator")
    ]
    assert_flagged(chain, approvals, [Code.ENDORSEMENT_POLICY_FAILURE, Code.VALID, Code.MVCC_READ_CONFLICT])


def key_level(namespace):
    return adding(namespace, KVRWSet(metadata_writes=[{"key": "a"}]))


def test_a_key_level_policy_on_our_records_is_undecided_unless_nobody_endorsed_it(chain):
    with pytest.raises(Unavailable, match="does not model"):
        replayed(chain.then([chain.call("add", b"a", edit=key_level(CHAINCODE))]))
    alone = chain.call("add", b"a", chain.operator, key_level(CHAINCODE))
    assert_flagged(chain, [alone], [Code.ENDORSEMENT_POLICY_FAILURE])


def goes_on_after(chain, blocks):
    """Whether the next call of our chaincode is still validated and applied."""
    last = chain.then([chain.call("add", b"a")], after=blocks)
    assert_fails(forgery.flip_flag(last, len(blocks)), len(blocks), VALIDITY)
    return replayed(last).get("a") == b"3"


@pytest.mark.parametrize("namespace", [CHAINCODE, LIFECYCLE])
@pytest.mark.parametrize("kind", ["hashed_writes", "metadata_writes"])
def test_what_one_organisation_puts_in_its_own_collection_ends_nothing(chain, namespace, kind):
    private = adding(namespace, HashedRWSet(**{kind: [{"key_hash": b"k"}]}), "_implicit_org_Operator")
    assert goes_on_after(chain, chain.then([chain.write(namespace, {}, chain.operator, private)]))


def test_another_chaincodes_key_level_policy_ends_nothing_and_lets_nothing_in(chain):
    blocks = chain.then([defining(chain, "other", "/Channel/Application/Endorsement")])
    blocks = chain.then([chain.write("other", {"a": b"1"}, edit=key_level("other"))], after=blocks)
    reading = adding("other", KVRWSet(reads=[{"key": "a", "version": {"block_num": 9}}]))
    by_the_keys_policy = chain.write("other", {"a": b"2"}, chain.operator)
    blocks = chain.then([by_the_keys_policy, chain.write("other", {"b": b"1"}, edit=reading)], after=blocks)
    assert goes_on_after(chain, blocks)

    reaching = chain.write("other", {"a": b"3"}, chain.operator, adding(CHAINCODE, write_set({"a": b"9"})))
    assert_fails(chain.then([reaching], after=blocks), 10, VALIDITY, "lacks the endorsements")
    assert goes_on_after(chain, chain.then([reaching], [Code.ENDORSEMENT_POLICY_FAILURE], blocks))
    with pytest.raises(Unavailable, match="a key in doubt"):
        replayed(chain.then([chain.call("add", b"a", edit=reading)], after=blocks))


def test_history_from_before_fabric_2_is_passed_over(chain):
    def with_capability(blocks, old, name):
        new = Config(sequence=old.sequence + 1, channel_group=old.channel_group)
        value = new.channel_group.groups["Application"].values["Capabilities"]
        value.value, value.version = (
            Capabilities(capabilities={name: Capability()}).SerializeToString(),
            value.version + 1,
        )
        request = update_request(old, new, [chain.keys.identity(each, "admin") for each in chain.keys.organisations])
        return chain.then([announcement(chain.keys, new, request)], after=blocks), new

    blocks, config = with_capability(chain.blocks, Channel.from_block(chain.blocks[0]).config, "V1_4_2")
    assert_fails(chain.then([chain.call("add", b"a")], after=blocks), 8, VALIDITY, "could not yet run")
    blocks = chain.then([chain.write("lscc", {"old": b"1"}), chain.write("old", {"a": b"1"})], after=blocks)
    blocks, _ = with_capability(blocks, config, "V2_0")
    assert goes_on_after(chain, chain.then([chain.write("old", {"b": b"1"}, chain.operator)], after=blocks))


@pytest.mark.parametrize(
    "curve", [None, ec.SECP224R1(), ec.SECP384R1(), ec.SECP521R1()], ids=["Ed25519", "P-224", "P-384", "P-521"]
)
def test_a_member_may_have_any_key_that_fabric_accepts(chain, curve):
    client = client_with(ec.generate_private_key(curve) if curve else Ed25519PrivateKey.generate(), chain.keys)
    envelope = endorsed_envelope(propose(client, "write", b""), [], CHAINCODE, write_set({"c": b"1"}), b"")
    endorsed = forgery.reendorsed(envelope.SerializeToString(), forgery.peers(chain.keys))
    assert assert_flagged(chain, [sign_envelope(client, endorsed).SerializeToString()], [Code.VALID]).get("c") == b"1"
    endorsed.signature = client.sign(b"something else")
    assert_flagged(chain, [endorsed.SerializeToString()], [Code.BAD_CREATOR_SIGNATURE])


def test_batch_keeps_the_blocks_before_a_refusal_and_nothing_of_that_block(chain, tmp_path):
    blocks = chain.then([chain.call("add", b"c"), chain.call("add", b"d")])
    genesis = header_hash(blocks[0].header)

    def object_to_d(call, _):
        if call.argument == b"d":
            raise KeyError("d")

    replay = ChainValidator(WorldState(tmp_path / "checkpoint"), genesis)
    with pytest.raises(KeyError), replay.batch():
        for block in blocks:
            replay.apply(block, object_to_d)
    saved = WorldState(tmp_path / "checkpoint")
    assert (saved.height, saved.get("b"), saved.get("c")) == (7, b"1", None)
    ChainValidator(saved, genesis).apply(blocks[7])
    assert saved.get_many(["c", "d"]) == [b"1", b"1"]


def test_checkpoint_moved_by_another_audit_accuses_nobody(chain, tmp_path):
    slow, quick = (ChainValidator(WorldState(tmp_path / "state"), header_hash(chain.blocks[0].header)) for _ in "12")
    quick.apply(chain.blocks[0])
    with pytest.raises(Unavailable, match="again"):
        slow.apply(chain.blocks[0])


def mutated(rng, original):
    changed = bytearray(original)
    for _ in range(rng.choice([1, 1, 4])):
        at = rng.randrange(len(changed))
        changed[at : at + rng.choice([0, 1, 1, 1, 9])] = rng.randbytes(rng.choice([0, 1, 1, 1]))
    return bytes(changed)


def outcome(blocks, genesis):
    try:
        state = replayed(blocks, genesis=genesis)
    except BadBlock:
        return None
    return state.head_hash, state.scan("")


def test_random_byte_changes_fail_or_change_nothing(chain):
    rng, honest = random.Random(1), chain.blocks[:4]
    outcomes = []
    while len(outcomes) < 400:
        forged, number = list(honest), rng.randrange(len(honest))
        try:
            forged[number] = common.Block.FromString(mutated(rng, honest[number].SerializeToString()))
        except DecodeError:
            continue
        outcomes.append(outcome(forged, honest[0]))
    expected = outcome(honest, honest[0])
    assert all(each in (None, expected) for each in outcomes)


def test_random_changes_that_the_creator_and_orderer_sign_fail_or_change_no_record(chain):
    rng, gateway = random.Random(2), chain.keys.identity("Operator", "gateway")
    payload = common.Envelope.FromString(chain.blocks[2].data.data[0]).payload
    for _ in range(300):
        envelope = sign_envelope(gateway, common.Envelope(payload=mutated(rng, payload)))
        found = outcome(chain.then([envelope.SerializeToString()], after=chain.blocks[:2]), chain.blocks[0])
        assert found is None or found[1] == [("a", b"1")]
