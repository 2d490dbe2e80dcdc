"""The shim and the client against real peers."""

import hashlib
import json
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import grpc
import pytest
from fabric_protos.common.common_pb2 import Envelope
from fabric_protos.peer.chaincode_shim_pb2_grpc import ChaincodeStub
from fabric_protos.peer.transaction_pb2 import TxValidationCode as Code
from support.fabric import ask, broadcast, endorsed, kill, resume, run, script, toy_network

from fl_core.base.errors import Unavailable
from fl_core.ledger.connect import connect
from fl_core.ledger.contract_api import NotReady, Refused
from fl_core.ledger.fabric import client
from fl_core.ledger.fabric.client import CommitError, EndorseError, FabricLedger, SubmitError
from fl_core.ledger.fabric.peers import WRONG_TIME
from fl_core.ledger.protocol.blocks import flags_of, header_hash, open_envelope, parse_transaction
from fl_core.ledger.protocol.identity import Identity, key_pem
from fl_core.ledger.protocol.proposal import propose
from fl_core.ledger.validation.chain import ChainValidator
from fl_core.ledger.validation.channel import Channel
from fl_core.ledger.validation.endorsed_read import endorsed_result
from fl_core.ledger.world_state import WorldState

pytestmark = pytest.mark.fabric


@pytest.fixture(scope="module")
def consortium(tmp_path_factory):
    with toy_network(tmp_path_factory.mktemp("fabric")) as consortium:
        yield consortium


@pytest.fixture
def identity(consortium):
    return consortium.identity("Operator", "gateway")


@pytest.fixture
def ledger(consortium, identity):
    with closing(FabricLedger(consortium, identity)) as ledger:
        yield ledger


@pytest.fixture
def impatient(consortium, identity):
    with closing(FabricLedger(consortium, identity, patience=0.2, commit_patience=1)) as ledger:
        yield ledger


def flags_since(ledger, start):
    return [
        (open_envelope(envelope).header.tx_id, Code.Name(flag))
        for block in ledger.blocks(start)
        for envelope, flag in zip(block.data.data, flags_of(block), strict=True)
    ]


def next_block(ledger):
    return ledger.submit("echo", b"").block + 1


def test_the_contract_is_told_who_calls(consortium):
    with closing(connect(consortium, "Partner", "auditor", contract=None)) as ledger:
        commit = ledger.submit("run", script(["caller"]))
    der = ssl.PEM_cert_to_DER_cert(consortium.identity("Partner", "auditor").certificate.decode())
    digest = hashlib.sha256(der).hexdigest()
    assert json.loads(commit.result) == [["Partner", ["auditor", "client"], digest, commit.tx_id]]


def test_a_read_sees_committed_state_and_not_its_own_writes(ledger):
    assert run(ledger, ["put", "é", "1"], ["get", "é"]) == [None, None]
    assert run(ledger, ["delete", "é"], ["get", "é"]) == [None, "1"]
    assert run(ledger, ["get", "é"]) == [None]


def test_batches_and_pages_lose_no_key(ledger):
    run(ledger, ["fill", "many/", 2500], ["put", "many0", "x"], ["put", "many", "x"])
    expected = [[f"many/{number:06}", str(number)] for number in range(2500)]
    found, values = run(ledger, ["scan", "many/"], ["get_many", ["absent", *(key for key, _ in expected)]])
    assert found == expected
    assert values == [None, *(value for _, value in expected)]
    assert run(ledger, ["scan", "nothing"], ["get_many", []]) == [[], []]


def test_fifty_transactions_in_flight_all_commit(ledger):
    with ThreadPoolExecutor(50) as pool:
        counts = list(pool.map(lambda n: run(ledger, ["increment", f"flight/{n}"]), range(50)))
    assert counts == [[1]] * 50
    assert len(run(ledger, ["scan", "flight/"])[0]) == 50


def test_writers_of_one_key_each_count_once(ledger):
    with ThreadPoolExecutor(10) as pool:
        counts = list(pool.map(lambda _: run(ledger, ["increment", "contended"])[0], range(10)))
    assert sorted(counts) == list(range(1, 11))


def test_every_peer_is_up_to_date_when_submit_returns(consortium, identity, ledger):
    for expected in range(1, 21):
        run(ledger, ["increment", "fresh"])
        answer = ask(consortium, "Partner", propose(identity, "run", script(["get", "fresh"])))
        assert json.loads(answer.response.payload) == [str(expected)]


@pytest.mark.parametrize(("step", "kind"), [("refuse", Refused), ("not_ready", NotReady)])
def test_the_contracts_answer_arrives_unchanged(ledger, step, kind):
    message = "chaincode response 500, nein: ü\n" + "x" * 20_000
    with pytest.raises(kind) as raised:
        run(ledger, [step, message])
    assert str(raised.value) == message


def test_one_endorser_is_enough_to_refuse_or_to_be_not_ready(impatient):
    with pytest.raises(Refused, match=r"^not here$"):
        run(impatient, ["at", "Partner", ["refuse", "not here"]])
    with pytest.raises(NotReady, match=r"^soon$"):
        run(impatient, ["at", "Partner", ["not_ready", "soon"]])


def test_endorsers_that_disagree_commit_nothing(impatient):
    with pytest.raises(EndorseError, match="do not match"):
        run(impatient, ["where"])


@pytest.mark.parametrize("step", [["crash"], ["put", "", "x"], ["put", "a\0b", "x"], ["put", "a", ""]])
def test_a_faulty_contract_is_an_error_that_names_each_endorser(ledger, step):
    with pytest.raises(EndorseError, match="the chaincode failed") as raised:
        run(ledger, ["put", "spoiled", "1"], step)
    assert {complaint.organisation for complaint in raised.value.complaints} == {"Operator", "Partner"}
    assert raised.value.tx_id in str(raised.value)
    assert run(ledger, ["get", "spoiled"]) == [None]


def test_reads_and_refused_calls_reach_neither_the_ledger_nor_a_log(consortium, ledger):
    start = next_block(ledger)
    ledger.endorse("echo", b"MARKER")
    with pytest.raises(Refused):
        run(ledger, ["put", "k", "MARKER"], ["refuse", "no"])
    assert list(ledger.blocks(start)) == []
    assert not any(b"MARKER" in log.read_bytes() for log in (consortium.folder / "logs").iterdir())


def test_messages_beyond_grpcs_four_megabytes_pass_both_ways(ledger):
    large = bytes(range(256)) * 20_000
    commit = ledger.submit("keep", large)
    assert run(ledger, ["size", "kept"]) == [len(large)]
    assert parse_transaction(ledger.endorse("echo", large)).result == large
    assert large in next(ledger.blocks(commit.block)).data.data[0]


@pytest.mark.parametrize("skew_ms", [-60_000, 60_000])
def test_a_timestamp_far_from_the_endorsers_clock_is_refused(consortium, identity, skew_ms):
    proposal = propose(identity, "echo", b"", time_ms=int(time.time() * 1000) + skew_ms)
    assert ask(consortium, "Partner", proposal).response.status == WRONG_TIME


def test_a_stale_proposal_is_made_again(ledger, monkeypatch):
    proposers = iter([partial(propose, time_ms=int(time.time() * 1000) - 60_000), propose])
    monkeypatch.setattr(client, "propose", lambda *call, **options: next(proposers)(*call, **options))
    assert run(ledger, ["increment", "late"]) == [1]


def test_a_commit_held_up_by_a_slow_read_counts_once(consortium, identity, ledger):
    """The notice outlasts its deadline, so the same envelope is submitted again."""
    start = next_block(ledger)
    with (
        closing(FabricLedger(consortium, identity, commit_patience=3)) as hasty,
        ThreadPoolExecutor() as pool,
    ):
        submit = hasty._own.gateway.Submit

        def behind_a_slow_read(*call, **options):
            hasty._own.gateway.Submit = submit
            pool.submit(ledger.endorse, "run", script(["sleep", 1.2]))
            time.sleep(0.3)
            return submit(*call, **options)

        hasty._own.gateway.Submit = behind_a_slow_read
        commit = hasty.submit("run", script(["increment", "held"]))
    assert run(ledger, ["get", "held"]) == ["1"]
    flags = [flag for tx_id, flag in flags_since(ledger, start) if tx_id == commit.tx_id]
    assert flags[0] == "VALID" and set(flags[1:]) == {"DUPLICATE_TXID"}


def test_a_lost_acknowledgement_and_notice_are_looked_up_by_id(ledger):
    gateway = ledger._own.gateway
    submit, status = gateway.Submit, gateway.CommitStatus

    class LostNotice:
        def future(self, request, timeout):
            gateway.CommitStatus = status
            return status.future(request, timeout=0)

    def lost_acknowledgement(request, timeout):
        gateway.Submit = submit
        submit(request, timeout=timeout)
        submit(request, timeout=0)

    gateway.Submit, gateway.CommitStatus = lost_acknowledgement, LostNotice()
    assert run(ledger, ["increment", "lost"]) == [1]
    assert run(ledger, ["get", "lost"]) == ["1"]


def test_one_organisation_alone_cannot_commit(consortium, identity):
    alone = FabricLedger(consortium, identity, endorsers=["Operator"])
    with closing(alone), pytest.raises(CommitError, match="ENDORSEMENT_POLICY_FAILURE"):
        run(alone, ["put", "alone", "1"])


def test_an_endorsed_read_is_accepted_and_cannot_be_submitted(consortium, ledger):
    envelope = ledger.endorse("echo", b"nonce")
    channel = Channel.from_block(consortium.genesis())
    assert endorsed_result(envelope, channel, "echo")[:2] == (b"nonce", b"nonce")
    with pytest.raises(grpc.RpcError, match="must be signed"):
        broadcast(consortium, Envelope.FromString(envelope))


def test_the_chaincode_server_takes_only_its_own_organisations_clients(consortium):
    def register(organisation=None):
        pair = ()
        if organisation:
            tls = Identity.load(consortium.tls_folder(consortium.endpoint(organisation, "peer")), organisation)
            pair = (key_pem(tls.key), tls.certificate)
        credentials = grpc.ssl_channel_credentials(consortium.tls_roots["Operator"], *pair)
        address = consortium.endpoint("Operator", "chaincode").address
        with grpc.secure_channel(address, credentials, [("grpc.enable_http_proxy", 0)]) as channel:
            return next(ChaincodeStub(channel).Connect(iter([]), timeout=10))

    assert b"fedwitness:" in register("Operator").payload
    for stranger in (None, "Partner"):
        with pytest.raises(grpc.RpcError):
            register(stranger)


def test_a_proxy_in_the_environment_is_not_used(consortium, identity, monkeypatch):
    monkeypatch.setenv("grpc_proxy", f"http://{consortium.endpoint('Ordering', 'orderer').address}")
    monkeypatch.setenv("no_grpc_proxy", "nothing")
    with closing(FabricLedger(consortium, identity)) as ledger:
        assert ledger.submit("echo", b"direct").result == b"direct"


def test_following_ends_on_close_and_later_calls_are_unavailable(ledger):
    start, seen, arrived = next_block(ledger), [], threading.Event()

    def follow():
        for block in ledger.blocks(start, follow=True):
            seen.append(block.header.number)
            arrived.set()

    with ThreadPoolExecutor() as pool:
        follower = pool.submit(follow)
        ledger.submit("echo", b"")
        assert arrived.wait(30)
        ledger.close()
        follower.result(30)
    assert seen == [start]
    with pytest.raises(Unavailable):
        ledger.submit("echo", b"")
    with pytest.raises(Unavailable):
        list(ledger.blocks(0))


@pytest.mark.parametrize("name", ["peer-Operator", "peer-Partner", "chaincode-Partner", "orderer-Ordering"])
def test_a_connection_outlives_a_killed_server(consortium, identity, impatient, name):
    with closing(FabricLedger(consortium, identity, patience=60)) as ledger:
        start = next_block(ledger)
        following = ledger.blocks(start - 1, follow=True)
        next(following)
        kill(consortium.folder, name)
        with pytest.raises(SubmitError if "orderer" in name else EndorseError):
            run(impatient, ["increment", name])
        resume(consortium.folder)
        assert run(ledger, ["increment", name]) == [1]
        assert next(following).header.number == start


def test_the_replay_agrees_with_the_peer_on_every_flag(consortium, identity, ledger):
    sizes = (3, 50, 51, 52, 102, 2551, 2602)  # around each step of Fabric's Merkle summaries
    run(ledger, *(["fill", f"range{size}/", size] for size in sizes))
    start, expected = next_block(ledger), []

    def prepare(flag, *steps, organisations=None):
        proposal = propose(identity, "run", script(*steps))
        expected.append((proposal.tx_id, flag))
        return endorsed(consortium, identity, proposal, organisations)

    envelopes = [
        *(prepare("VALID", ["scan", f"range{size}/"]) for size in sizes),
        prepare("VALID", ["increment", "raced"], *(["put", f"range{size}/x", "1"] for size in sizes)),
        prepare("MVCC_READ_CONFLICT", ["increment", "raced"]),
        prepare("MVCC_READ_CONFLICT", ["get_many", ["other", "raced"]]),
        *(prepare("PHANTOM_READ_CONFLICT", ["scan", f"range{size}/"]) for size in sizes),
        prepare("ENDORSEMENT_POLICY_FAILURE", ["put", "raced", "9"], organisations=["Partner"]),
    ]
    expected.append((expected[0][0], "DUPLICATE_TXID"))
    for envelope in (*envelopes, envelopes[0]):
        broadcast(consortium, envelope)
    ledger.submit("echo", b"")
    assert flags_since(ledger, start)[:-1] == expected

    with closing(WorldState(":memory:")) as state:
        replay = ChainValidator(state, header_hash(consortium.genesis().header))
        for block in ledger.blocks(0):
            replay.apply(block)  # raises where it works out another flag than the peer's
        assert state.get("raced") == b"1"
        assert [[key, value.decode()] for key, value in state.scan("range")] == run(ledger, ["scan", "range"])[0]
