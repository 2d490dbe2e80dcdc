"""Each way to falsify a bundle fails, and names the block and the check.

Where it says so, the forger holds every organisation's keys and the verifier's trust file vouches for the forgery.
"""

import os

import pytest
from support import forgery
from support.auditing import failure, statuses
from support.bundled import honest, verify
from support.stage import DAY_MS

from chaincode.crypto import accumulator
from chaincode.rounds import lifecycle
from chaincode.state import statement_of
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.protocol.blocks import parse_transaction
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import SigningKey, encode, sign

__all__ = ["honest", "verify"]  # fixtures


@pytest.fixture
def fails(verify):
    def check(name, block, blocks=None, **options):
        found, detail = failure(verify(blocks, **options))
        assert found == name and detail.startswith(f"block {block}:"), (found, detail)

    return check


@pytest.fixture
def colluding(honest, fails):
    """Every organisation endorses a changed record in the ledger's last block, and vouches for that block."""

    def check(name, number, changes, result=None, files=None):
        forged = forgery.endorse_other_writes(honest.blocks[: number + 1], honest.keys, number, changes, result)
        named = {key for block in forged[2:] for key in parse_transaction(block.data.data[0]).writes}
        kept = {
            digest: file for digest, file in (honest.files | (files or {})).items() if f"file/{digest.hex()}" in named
        }
        fails(name, number, forged, trusted=forged, files=kept)

    return check


def written(honest, number, prefix, kind):
    key, value = next(
        item
        for item in parse_transaction(honest.blocks[number].data.data[0]).writes.items()
        if item[0].startswith(prefix)
    )
    return key, kind.FromString(value[1:])


def stored(record):
    return b"\x01" + encode(record)


def test_the_honest_bundle_passes(honest, verify):
    result = verify(status=0)
    assert [each["verdict"] for each in result["requests"]] == ["EXCLUDED BY LINEAGE"]
    assert set(statuses(result).values()) == {"passed", "attested"}


# ---- Anyone who holds the bundle


def test_a_flipped_validation_flag(honest, fails):
    fails("transaction validity", 6, forgery.flip_flag(honest.blocks, 6))


def test_a_missing_validation_flag(honest, fails):
    fails("transaction validity", 6, forgery.set_flags(honest.blocks, 6, []))


def test_a_dropped_block(honest, fails):
    fails("hash chain", 6, forgery.drop(honest.blocks, 6))


def test_reordered_blocks(honest, fails):
    fails("hash chain", 5, forgery.reorder(honest.blocks, 5, 6))


def test_a_repeated_block(honest, fails):
    fails("hash chain", 7, honest.blocks[:7] + honest.blocks[6:])


def test_a_block_re_signed_from_outside(honest, fails):
    fails("orderer's signature", 6, forgery.resign(honest.blocks, 6, forgery.outsider("Ordering", "orderer")))


def test_a_block_re_signed_by_a_peer(honest, fails):
    fails("orderer's signature", 6, forgery.resign(honest.blocks, 6, honest.keys.identity("Operator", "peer")))


def test_an_unsigned_block(honest, fails):
    blocks = forgery.copied(honest.blocks)
    blocks[6].metadata.metadata[0] = b""
    fails("orderer's signature", 6, blocks)


def test_an_edited_transaction(honest, fails):
    blocks = forgery.copied(honest.blocks)
    blocks[6].data.data[0] = blocks[6].data.data[0].replace(b"record", b"recant")
    fails("hash chain", 6, blocks)


def test_a_transaction_split_in_two(honest, fails):
    blocks = forgery.set_flags(honest.blocks, 6, [1, 1])
    whole = blocks[6].data.data.pop()
    blocks[6].data.data.extend([whole[:100], whole[100:]])
    fails("hash chain", 6, blocks)


def test_a_cut_chain(honest, fails):
    fails("trusted head", len(honest.blocks) - 1, honest.blocks[: honest.calls("file")[0]])


def test_another_genesis(tmp_path, fails):
    fails("genesis block", 0, [Consortium.create(tmp_path / "other", "embedded").genesis()])


def test_another_configuration_under_the_genesis_header(honest, tmp_path, fails):
    blocks = forgery.copied(honest.blocks)
    blocks[0].data.CopyFrom(Consortium.create(tmp_path / "other", "embedded").genesis().data)
    fails("genesis block", 0, blocks)


def test_a_changed_model(honest, fails):
    model = honest.state.model
    fails("round 3 files", honest.calls("close")[-1], files=honest.files | {model: honest.erased})


def test_a_changed_update(honest, fails):
    update = lifecycle.members(honest.state, honest.state.rounds[1])[0]
    fails("round 1 files", honest.calls("record")[0], files=honest.files | {update: honest.stage.update(9.0)})


def test_a_changed_definition(honest, fails):
    definition = honest.state.federation.charter.definition
    renamed = honest.files[definition].replace(b"hidden", b"hoaxed")
    fails("round 0 files", honest.calls("found")[-1], files=honest.files | {definition: renamed})


def test_a_wrong_file_is_not_hidden_by_a_missing_one(honest, fails):
    first, second, _ = lifecycle.members(honest.state, honest.state.rounds[1])
    files = {digest: file for digest, file in honest.files.items() if digest != first} | {second: b"wrong"}
    fails("round 1 files", honest.calls("record")[0], files=files)


def test_a_file_that_the_ledger_does_not_name(honest, verify):
    assert failure(verify(files=honest.files | {bytes(31) + b"\1": b"stowaway"}))[0] == "bundle format"


def test_a_participants_own_copy_of_an_erased_file_does_not_condemn_the_operator(honest, verify):
    assert failure(verify(files=honest.files | {honest.state.rounds[2].model: honest.erased}))[0] == "bundle format"


def test_an_unrecorded_request_with_a_forged_countersignature(honest, verify):
    filing = pb.Filing.FromString(encode(honest.filing))
    filing.countersignature.CopyFrom(
        sign(SigningKey.generate(), pb.Countersignature.FromString(filing.countersignature.body))
    )
    assert failure(verify(filings=[encode(filing)]))[0] == "unrecorded filing"
    assert failure(verify(filings=[encode(pb.Filing(request=filing.request))]))[0] == "unrecorded filing"


# ---- The operator, who also runs the orderer


def test_one_endorsement_only(honest, fails):
    forged = forgery.strip_endorsement(honest.blocks, honest.keys, 6)
    fails("transaction validity", 6, forged, trusted=forged)


def test_one_organisation_endorsing_twice(honest, fails):
    forged = forgery.reendorse(honest.blocks, honest.keys, 6, [honest.keys.identity("Operator", "peer")] * 2)
    fails("transaction validity", 6, forged, trusted=forged)


def test_a_certificate_from_outside(honest, fails):
    forged = forgery.endorse_from_outside(honest.blocks, honest.keys, 6)
    fails("transaction validity", 6, forged, trusted=forged)


def test_an_auditor_endorsing_as_if_a_peer(honest, fails):
    endorsers = [honest.keys.identity("Operator", "peer"), honest.keys.identity("Partner", "auditor")]
    forged = forgery.reendorse(honest.blocks, honest.keys, 6, endorsers)
    fails("transaction validity", 6, forged, trusted=forged)


def test_a_replayed_transaction(honest, fails):
    forged = forgery.append(honest.blocks, honest.keys, honest.blocks[6].data.data)
    fails("transaction validity", len(honest.blocks), forged)


def test_a_request_cut_out_of_a_chain_that_is_signed_afresh(honest, fails):
    number = honest.calls("file")[0]
    forged = forgery.rechain(forgery.drop(honest.blocks, number), honest.keys, number)
    fails("transaction validity", number, forged, trusted=forged)


def test_a_fork_that_is_valid_in_itself(honest, fails):
    last = len(honest.blocks) - 1
    fails("trusted head", last, forgery.reendorse(honest.blocks, honest.keys, last, forgery.peers(honest.keys)))


def test_a_fork_or_a_truncation_against_a_saved_checkpoint(honest, tmp_path, verify, fails):
    words, last = ("--all", "--checkpoint", tmp_path / "checkpoint"), len(honest.blocks) - 1
    forked = forgery.reendorse(honest.blocks, honest.keys, last, forgery.peers(honest.keys))
    fails("trusted head", last, forked, words=words)  # which must leave the checkpoint as it was
    assert "saved checkpoint" not in statuses(verify(words=words, status=0))
    fails("saved checkpoint", last, forked, trusted=forked, words=words)
    fails("saved checkpoint", last, honest.blocks[:-1], trusted=honest.blocks[:-1], words=words)
    assert statuses(verify(words=words, status=0))["saved checkpoint"] == "passed"


# ---- Every organisation together


def wrong_result(honest, **changes):
    number = honest.calls("close")[0]
    key, round_ = written(honest, number, "round/", pb.Round)
    result = pb.Result.FromString(parse_transaction(honest.blocks[number].data.data[0]).result)
    for record in (round_, result):
        for name in changes:
            record.ClearField(name)
        record.MergeFrom(type(record)(**changes))
    return number, key, round_, encode(result)


def test_both_organisations_endorsing_a_wrong_aggregate(honest, colluding):
    other = honest.state.rounds[2].model
    number, key, round_, result = wrong_result(honest, model=other)
    files = {f"file/{other.hex()}": stored(pb.FileRecord(round=1))}
    original = parse_transaction(honest.blocks[number].data.data[0]).writes
    (true_file,) = (name for name in original if name.startswith("file/"))
    colluding(
        "round 1 aggregate", number, {key: stored(round_), **files, true_file: ...}, result, {other: honest.erased}
    )


def test_a_hidden_accumulator_member(honest, colluding):
    members = [*lifecycle.members(honest.state, honest.state.rounds[1]), os.urandom(32)]
    number, key, round_, result = wrong_result(honest, accumulators=accumulator.accumulate(members))
    colluding("round 1 accumulator", number, {key: stored(round_)}, result)


def test_a_member_left_out_of_the_accumulator(honest, colluding):
    members = lifecycle.members(honest.state, honest.state.rounds[1])[1:]
    number, key, round_, result = wrong_result(honest, accumulators=accumulator.accumulate(members))
    colluding("round 1 accumulator", number, {key: stored(round_)}, result)


def test_a_sound_update_left_out_for_a_false_reason(honest, colluding):
    dropped, *members = lifecycle.members(honest.state, honest.state.rounds[1])
    left_out = [pb.LeftOut(update=dropped, reason="NOT_FINITE")]
    number, key, round_, result = wrong_result(honest, left_out=left_out, accumulators=accumulator.accumulate(members))
    round_.used, round_.total_weight = 2, 20
    colluding("round 1 aggregate", number, {key: stored(round_)}, result)


def test_a_rigged_selection(honest, colluding):
    number = honest.calls("open")[0]
    key, round_ = written(honest, number, "round/", pb.Round)
    del round_.selected[0]
    colluding("contract rules", number, {key: stored(round_)})


def test_an_inflated_weight(honest, colluding):
    number = honest.calls("record")[0]
    key, update = written(honest, number, "update/", pb.Update)
    update.weight *= 1000
    colluding("contract rules", number, {key: stored(update)})


def test_a_statement_that_its_participant_never_signed(honest, colluding):
    number = honest.calls("record")[0]
    key, update = written(honest, number, "update/", pb.Update)
    update.statement.CopyFrom(sign(SigningKey.generate(), statement_of(update)))
    colluding("contract rules", number, {key: stored(update)})


def test_a_postponed_deadline(honest, colluding):
    number = honest.calls("file")[0]
    key, request = written(honest, number, "request/", pb.Request)
    request.deadline_ms += 60 * DAY_MS
    colluding("contract rules", number, {key: stored(request)})


def test_a_request_that_covers_too_little(honest, colluding):
    number = honest.calls("file")[0]
    key, request = written(honest, number, "request/", pb.Request)
    del request.rounds[:]
    colluding("contract rules", number, {key: stored(request)})


def test_an_erasure_invented_to_excuse_missing_files(honest, colluding):
    colluding("contract rules", honest.calls("close")[0], {"erased/0000000001": stored(pb.Erased(model=bytes(16)))})


def test_an_invented_watermark_test(honest, colluding):
    number = honest.calls("declare_done")[0]
    key, request = written(honest, number, "request/", pb.Request)
    request.test.CopyFrom(pb.Test(attempt=1, model_round=3, finding=pb.REMOVED))
    colluding("contract rules", number, {key: stored(request)})
