"""Bundles that lack files, carry unrecorded requests, or come from strangers."""

import os
import random
import tracemalloc

import pytest
from support.auditing import audit, failure, statuses, wind_clock, write_bundle, write_trust
from support.bundled import honest, verify
from support.stage import id_of, staged

from chaincode.rounds import lifecycle
from fedwitness.audit.evidence import bundle
from fl_core.ledger.protocol.blocks import header_hash
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import encode, request_id

__all__ = ["honest", "verify"]  # fixtures


def test_a_missing_file_is_incomplete_and_names_the_option(honest, verify):
    update = lifecycle.members(honest.state, honest.state.rounds[1])[0]
    files = {digest: file for digest, file in honest.files.items() if digest != update}
    result = verify(files=files, words=("--round", 1), status=3)
    assert statuses(result)["aggregate"] == "incomplete" and "--with-files" in str(result)
    assert verify(files=files, words=("--request", honest.request.hex()), status=3)["result"] == "INCOMPLETE"
    verify(files=files, words=("--round", 3), status=0)


def test_an_erased_file_is_attested_and_points_to_its_request(honest, verify):
    result = verify(words=("--round", 2), status=0)
    assert statuses(result)["aggregate"] == "attested" and honest.request.hex() in str(result)


def test_an_unrecorded_request_counts_and_falls_due(honest, verify, monkeypatch):
    options = {"filings": [encode(honest.filing)], "words": ("--request", request_id(honest.filing.request).hex())}
    (case,) = verify(**options, status=3)["requests"]
    assert (case["verdict"], case["on_ledger"], case["participant"]) == (
        "PENDING",
        False,
        id_of(honest.stage.keys[0]).hex(),
    )
    (case,) = verify(**options, time_ms=wind_clock(monkeypatch, days=32), status=3)["requests"]
    assert (case["verdict"], case["overdue"]) == ("DISPUTED", True)  # its date is one organisation's word


def test_a_check_that_cannot_be_made_does_not_soften_a_request_that_was_not_met(tmp_path):
    with staged(tmp_path) as stage:
        leaver, _ = stage.enrol(2)
        stage.play()
        stage.submit("declare_done", pb.RequestId(request=stage.ask_erasure(leaver)))
        said = audit("verify", "--all", "--dir", stage.folder, status=1)
    assert "none is on record yet" in said and said.splitlines()[-1].startswith("FAILED")


# ---- Bundles from strangers


@pytest.mark.parametrize("seed", range(4))
def test_changed_bytes_never_pass_with_other_findings(honest, tmp_path, seed):
    original = write_bundle(tmp_path / "bundle", honest.blocks, honest.files, [encode(honest.filing)]).read_bytes()
    words = (
        "verify",
        "--all",
        "--bundle",
        tmp_path / "bundle",
        "--trust",
        write_trust(tmp_path / "trust", honest.blocks),
    )
    expected, chance = audit(*words, "--json"), random.Random(seed)
    # Most bytes lie inside hashed contents, so half the changes aim at the framing around them.
    marks = [encode(honest.filing), *honest.files, *(block.header.data_hash for block in honest.blocks)]
    edges = [original.index(mark) for mark in marks] + [0, len(original) - 1]
    for _ in range(40):
        changed = bytearray(original)
        near_edge = chance.choice(edges) + chance.randrange(-60, 200)
        place = chance.choice([chance.randrange(len(changed)), near_edge % len(changed)])
        other = bytes([changed[place] ^ 1 << chance.randrange(8)])
        changed[place : place + chance.choice([0, 1, 1, 1, 8, 10**9])] = chance.choice([other, other, b"\xff" * 8, b""])
        (tmp_path / "bundle").write_bytes(changed)
        result = audit(*words, "--json", status=None)
        assert isinstance(result, str) or result["result"] != "VERIFIED" or result == expected, place


@pytest.mark.parametrize(
    "tail",
    [
        bundle.BLOCK + bytes(8) + b"\x7f" * 8,
        bundle.BLOCK + bytes(40) + b"\0\0\0\1\0\0\0\0",
        bundle.BLOCK + bytes(40) + (1).to_bytes(8) + (2**40).to_bytes(8),
    ],
    ids=["long hash", "many envelopes", "long envelope"],
)
def test_a_claimed_size_costs_no_memory(honest, tmp_path, tail):
    with (tmp_path / "bundle").open("wb") as file:
        file.write(bundle.MAGIC + bundle.FORMAT.to_bytes(8) + tail)
        file.truncate(1 << 32)  # sparse
    tracemalloc.start()
    trust = write_trust(tmp_path / "trust", honest.blocks)
    result = audit("verify", "--all", "--bundle", tmp_path / "bundle", "--trust", trust, "--json", status=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert failure(result)[0] == "bundle format" and peak < 20 << 20


def test_a_huge_false_file_costs_no_memory_and_nothing_is_written(honest, tmp_path, monkeypatch):
    path = write_bundle(tmp_path / "bundle", honest.blocks, {})
    with path.open("r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(bundle.FILE + honest.state.federation.charter.definition + (1 << 28).to_bytes(8))
        file.seek(1 << 28, os.SEEK_CUR)
        file.write(bundle.END)
    trust = write_trust(tmp_path / "trust", honest.blocks)
    monkeypatch.chdir(tmp_path)
    tracemalloc.start()
    result = audit("verify", "--round", 1, "--bundle", path, "--trust", trust, "--json", status=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert failure(result)[0] == "files" and peak < 20 << 20
    assert sorted(os.listdir(tmp_path)) == ["bundle", "trust"]


def test_what_is_no_bundle_or_no_trust_file_is_bad_input(honest, tmp_path):
    good, trust = write_bundle(tmp_path / "good", honest.blocks, {}), write_trust(tmp_path / "trust", honest.blocks)
    (tmp_path / "later").write_bytes(bundle.MAGIC + (2).to_bytes(8))
    assert "not an evidence bundle" in audit("verify", "--all", "--bundle", trust, "--trust", trust, status=2)
    assert "format 2" in audit("verify", "--all", "--bundle", tmp_path / "later", "--trust", trust, status=2)
    assert "not a trust file" in audit("verify", "--all", "--bundle", good, "--trust", good, status=2)
    assert "go together" in audit("verify", "--all", "--bundle", good, status=2)
    assert header_hash(honest.blocks[0].header).hex() in trust.read_text()
