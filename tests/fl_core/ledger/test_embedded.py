import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.chains import notebook, open_notebook, replayed
from support.forgery import outsider

from fl_core.base.errors import BadInput, Unavailable
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import NotReady, Refused
from fl_core.ledger.embedded import FILE, EmbeddedLedger
from fl_core.ledger.protocol.blocks import parse_transaction
from fl_core.ledger.world_state import ReadWriteSet, WorldState

WRITER = """
import os, pathlib, sys
from fl_core.ledger.consortium.folder import Consortium
from support.chains import open_notebook
ledger = open_notebook(Consortium.load(pathlib.Path(sys.argv[1])), "auditor")
for _ in range(20):
    ledger.submit("add", b"n")
os._exit(0)
"""


@pytest.fixture
def keys(tmp_path):
    return Consortium.create(tmp_path / "federation", "embedded")


@pytest.fixture
def ledger(keys):
    ledger = open_notebook(keys)
    yield ledger
    ledger.close()


def writer(keys):
    return subprocess.Popen([sys.executable, "-c", WRITER, keys.folder], cwd=Path(__file__).parents[2])


def test_contract_is_built_on_first_use_and_told_of_the_call(keys):
    calls, built = [], []

    def build():
        built.append(1)
        return lambda call, state: calls.append(call) or notebook(call, state)

    ledger = EmbeddedLedger(keys, keys.identity("Partner", "auditor"), build, clock=lambda: 42_001)
    assert len(list(ledger.blocks(0))) == 2 and not built
    ledger.submit("add", b"a")
    commit = ledger.submit("add", b"a")
    (block,) = ledger.blocks(commit.block)
    recorded, call = parse_transaction(block.data.data[0]), calls[1]
    assert built == [1] and (call.caller.organisation, call.caller.units) == (
        "Partner",
        {"client", "auditor"},
    )
    assert (call.tx_id, call.time_ms) == (recorded.tx_id, recorded.time_ms) == (commit.tx_id, 42_001)
    assert (recorded.reads, recorded.writes, recorded.result) == ({"a": (2, 0)}, {"a": b"2"}, commit.result)


@pytest.mark.parametrize(("function", "error"), [("refuse", Refused), ("wait", NotReady), ("crash", Unavailable)])
def test_call_that_raises_commits_nothing(ledger, function, error):
    with pytest.raises(error, match="ZeroDivisionError" if function == "crash" else "^not today$"):
        ledger.submit(function, b"a")
    commit = ledger.submit("add", b"a")
    assert (commit.block, commit.result) == (2, b"1")


def test_endorsing_commits_nothing(ledger):
    assert parse_transaction(ledger.endorse("add", b"a")).writes == {"a": b"1"}
    assert replayed(list(ledger.blocks(0))).scan("") == []


def test_threads_and_processes_that_start_together_lose_no_write(keys):
    processes = [writer(keys), writer(keys)]
    ledger = open_notebook(keys)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: ledger.submit("add", b"n").result, range(40)))
    assert [process.wait() for process in processes] == [0, 0] and len(set(results)) == 40
    assert replayed(list(ledger.blocks(0))).get("n") == b"80"


def test_follower_sees_another_process_and_ends_on_close(keys, ledger):
    following, process = ledger.blocks(2, follow=True), writer(keys)
    assert [next(following).header.number for _ in range(20)] == list(range(2, 22))
    assert process.wait() == 0
    threading.Timer(0.05, ledger.close).start()
    assert list(following) == []
    with pytest.raises(Unavailable, match="closed"):
        ledger.submit("add", b"a")


def test_follower_is_woken_by_a_commit_from_this_process(keys, ledger, monkeypatch):
    monkeypatch.setattr("fl_core.ledger.embedded._OTHER_PROCESSES_S", None)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(next, ledger.blocks(2, follow=True))
        open_notebook(keys, "auditor").submit("add", b"a")
        try:
            assert waiting.result(timeout=30).header.number == 2
        finally:
            ledger.close()


def test_long_range_reads_replay(ledger):
    for rows in (b"50", b"51", b"2601", b"2700"):
        ledger.submit("fill", rows)
        assert ledger.submit("count", b"row/").result == rows
    assert replayed(list(ledger.blocks(0))).get("count") == b"2700"


def test_outsider_cannot_open_the_ledger(keys):
    with pytest.raises(Refused, match="not a member"):
        EmbeddedLedger(keys, outsider("Operator", "client"), lambda: notebook)


def test_another_federations_file_is_refused(keys, ledger, tmp_path):
    ledger.close()
    other = Consortium.create(tmp_path / "other", "embedded")
    shutil.copy(keys.folder / FILE, other.folder / FILE)
    with pytest.raises(BadInput, match="another federation"):
        open_notebook(other)


def test_state_in_another_format_or_none_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "newer").execute("PRAGMA user_version = 99").connection.close()
    (tmp_path / "junk").write_bytes(b"junk" * 100)
    with pytest.raises(Unavailable, match="format 99"):
        WorldState(tmp_path / "newer")
    with pytest.raises(Unavailable, match="cannot be used"):
        WorldState(tmp_path / "junk")


def test_simulation_reads_in_byte_order_and_never_its_own_writes(keys, ledger):
    names = ["k", "k\0", "kz", "ké", "k\uffff", "k😀"]
    for name in [*reversed(names), "j", "l"]:
        ledger.submit("add", name.encode())
    read_write_set = ReadWriteSet(WorldState(keys.folder / FILE))
    read_write_set.put("ka", b"new")
    read_write_set.delete("k")
    assert [key for key, _ in read_write_set.scan("k")] == names
    assert read_write_set.get_many(["ka", "k"] * 600) == [None, b"1"] * 600
    assert read_write_set.writes == {"ka": b"new", "k": None}
    for key, value in [("", b"x"), ("k", b"")]:
        with pytest.raises(ValueError, match="empty"):
            read_write_set.put(key, value)
