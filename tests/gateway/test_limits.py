"""One participant misbehaves, against a gateway whose memory is capped. Two honest ones make a quorum."""

import itertools
import resource
import threading

import grpc
import psutil
import pytest
from support.commands import wait_until
from support.gateways import founded, parts

from fl_core.base.transport import CHUNK_BYTES
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import sign
from gateway.core import limits

Code = grpc.StatusCode
HEADROOM = 400 << 20


def start(gateway, before=""):
    gateway.start(before=before)
    if hasattr(psutil.Process, "rlimit"):
        process = psutil.Process(gateway.process.pid)
        process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + HEADROOM,) * 2)
    gateway.honest = [gateway.join(), gateway.join()]


@pytest.fixture
def gateway(tmp_path):
    with founded(tmp_path, rounds=100) as gateway:
        yield gateway


@pytest.fixture
def rogue(gateway):
    start(gateway)
    return gateway.join()


@pytest.fixture
def forever():
    """Ends with the test, like a node that has gone quiet."""
    over = threading.Event()
    yield lambda: iter(over.wait, True)
    over.set()


def finish_a_round(gateway):
    round_ = gateway.honest[0].round()
    for site in gateway.honest:
        site.link.upload(*site.update(round_))
    return gateway.honest[0].round(round_.number + 1)


def refusal(call, *arguments):
    with pytest.raises(grpc.RpcError) as raised:
        call(*arguments)
    return raised.value.code(), raised.value.details()


def drafts(gateway):
    return [name for name in gateway.files() if name.startswith(".")]


def test_oversized_input_is_refused_and_leaves_nothing(gateway, rogue):
    round_, stub, files = rogue.round(), rogue.stub(), gateway.files()
    signed, contents = rogue.update(round_)
    endless = itertools.chain(parts(signed, b""), itertools.repeat(api.UploadPart(data=bytes(CHUNK_BYTES))))
    assert "larger than the" in refusal(stub.Upload, endless)[1]
    assert "each part of an update but the last" in refusal(stub.Upload, parts(signed, contents, 1))[1]
    assert "the limit is 2,097,152" in refusal(stub.File, pb.Filing(notice=pb.Signed(body=bytes(3 << 20))))[1]
    assert "larger than max" in refusal(stub.File, pb.Filing(notice=pb.Signed(body=bytes(50 << 20))))[1]
    assert "cannot be decoded" in refusal(rogue.channel().unary_unary("/fedwitness.v1.Gateway/Read"), b"\xff")[1]
    with pytest.raises(Refused, match="the header has 1000008 bytes; at most"):
        rogue.link.upload(*rogue.update(round_, (10**6).to_bytes(8, "little") + b"[" * 10**6))
    assert gateway.files() == files
    finish_a_round(gateway)


def test_flood_of_long_messages_fits_under_the_cap(gateway, rogue):
    message = pb.Filing(notice=pb.Signed(body=bytes(8 << 20))).SerializeToString()
    methods = [rogue.channel().unary_unary(f"/fedwitness.v1.Gateway/{name}") for name in ["File", "Upload"] * 4]
    calls = [method.future(message) for method in methods for _ in range(12)]
    assert {call.code() for call in calls} == {Code.RESOURCE_EXHAUSTED, Code.FAILED_PRECONDITION}
    finish_a_round(gateway)


def test_example_count_is_capped(gateway, rogue):
    rogue.link.upload(*rogue.update(rogue.round(), examples=2**32 - 1))
    assert rogue.member.read(round_=1).reply.update.weight == 100_000


def test_upload_left_open_holds_one_draft_until_the_round_ends_without_it(gateway, rogue, forever):
    round_ = rogue.round()
    signed, contents = rogue.update(round_)
    stalled = rogue.stub().Upload.future(itertools.chain(parts(signed, contents[:CHUNK_BYTES]), forever()))
    wait_until(lambda: drafts(gateway))
    code, details = refusal(rogue.stub().Upload, parts(*rogue.update(round_)))
    assert (code, "another upload in progress" in details) == (Code.RESOURCE_EXHAUSTED, True)
    finish_a_round(gateway)
    assert (stalled.details(), drafts(gateway)) == ("round 1 ended before this update had arrived", [])


def test_caller_that_goes_quiet_is_dropped(gateway, forever):
    start(gateway, "from gateway.core import limits; limits.PATIENCE_SECONDS = 1")
    rogue = gateway.join()
    upload = rogue.stub().Upload.future(itertools.chain(parts(rogue.update(rogue.round())[0], b""), forever()))
    unsent = rogue.channel().stream_unary("/fedwitness.v1.Gateway/Read").future(forever())
    assert {upload.details(), unsent.details()} == {"one message took more than 1 s to pass"}
    assert drafts(gateway) == []


def test_hanging_up_after_each_upload_leaves_at_most_the_recorded_file(gateway, rogue):
    round_, files, stub = rogue.round(), gateway.files(), rogue.stub()
    for _ in range(6):
        call = stub.Upload.future(parts(*rogue.update(round_)))
        wait_until(lambda call=call: call.done() or gateway.files() - files - set(drafts(gateway)))
        call.cancel()
    recorded = wait_until(lambda: rogue.member.read(round_=1).reply.update.statement.body)
    assert gateway.files() - files == {pb.Statement.FromString(recorded).update.hex()}


def test_files_that_the_ledger_did_not_take_are_few_and_are_swept(gateway):
    ledger_fails_for_one_example = """
from gateway.core.coordinator import Coordinator, pb
from fl_core.base.errors import Unavailable
def record(self, statements, record=Coordinator.record):
    if pb.Statement.FromString(statements[0].body).examples == 1:
        raise Unavailable("no ledger")
    record(self, statements)
Coordinator.record = record
"""
    start(gateway, ledger_fails_for_one_example)
    rogue = gateway.join()
    round_, files = rogue.round(), gateway.files()
    codes = [refusal(rogue.stub().Upload, parts(*rogue.update(round_, examples=1)))[0] for _ in range(4)]
    assert codes == [Code.UNAVAILABLE] * limits.UNRECORDED_FILES + [Code.RESOURCE_EXHAUSTED]
    unrecorded = gateway.files() - files
    rogue.link.upload(*rogue.update(finish_a_round(gateway)))
    assert len(unrecorded) == limits.UNRECORDED_FILES and unrecorded.isdisjoint(gateway.files())


def test_open_calls_are_limited_across_connections(gateway, rogue):
    interest = api.Interest(ask=rogue.member.ask(), done_with=rogue.round().number)
    calls = [rogue.stub().Watch.future(interest) for _ in range(limits.OPEN_CALLS + 8)]
    wait_until(lambda: sum(call.done() for call in calls) >= 8)
    assert [call.details() for call in calls if call.done()] == [
        "the limit is 16 open calls from one caller; try again"
    ] * 8
    finish_a_round(gateway)
    for call in calls:
        call.cancel()
    wait_until(lambda: gateway.metric("open_calls") == 0)
    assert rogue.round().number == 2


def test_rates_are_limited_for_the_caller_alone(gateway):
    # With the clock held still, so that the counts do not depend on the machine's speed.
    start(gateway, "from gateway.core import limits; limits.Allowance.__init__.__defaults__ = (lambda: 0,)")
    rogue = gateway.join()
    stub = rogue.stub()
    notice = sign(rogue.member.key, pb.Notice(federation=rogue.member.federation, participant=rogue.member.id))
    for _ in range(30):
        stub.File(pb.Filing(notice=notice))
    assert "2 filings and reads of proofs" in refusal(stub.File, pb.Filing(notice=notice))[1]
    assert "2 filings and reads of proofs" in refusal(stub.Read, rogue.member.ask(absent=[bytes(32)]))[1]
    answers = [refusal(stub.Upload, iter([]))[1] for _ in range(500)]
    assert answers.index("the limit is 100 calls from one caller a second; try again") in (467, 468)
    finish_a_round(gateway)


def test_partial_erasures_cannot_roll_training_back_for_ever_and_a_full_one_always_passes(gateway, rogue):
    def filing(partial):
        who = {"federation": rogue.member.federation, "participant": rogue.member.id}
        return pb.Filing(
            request=sign(rogue.member.key, pb.ErasureRequest(**who, signed_ms=next(moments), partial=partial))
        )

    stub, moments = rogue.stub(), itertools.count(1)
    for _ in range(limits.PARTIAL_REQUESTS_A_DAY):
        stub.File(last := filing(True))
    assert "10 partial erasures a day" in refusal(stub.File, filing(True))[1]
    stub.File(last)
    stub.File(filing(False))
    assert rogue.member.read().reply.participant.departed


def test_allowance_refills_and_forgets_idle_callers():
    now = 0
    allowance = limits.Allowance("things", 2, 4, lambda: now)
    allowance.spend("a", 4)
    with pytest.raises(limits.Busy):
        allowance.spend("a")
    now = 1
    allowance.spend("a", 2)
    for now in range(2, 5000):  # noqa: B007
        allowance.spend(object())
    assert len(allowance._full_at) < 1100
