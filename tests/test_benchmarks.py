import json
from contextlib import ExitStack
from dataclasses import replace

import pytest

from benchmarks import suite, table
from benchmarks.bench import Bench
from benchmarks.inputs import write_inputs
from benchmarks.job import Job
from benchmarks.table import Row, Target
from chaincode.federation_yaml import load
from fedwitness.lab.data import sample
from fl_core.base.errors import BadInput


def results(**figures):
    return {"b": {"figures": figures, "problems": {}, "machine": "an abacus", "quick": False}}


@pytest.mark.parametrize(
    ("target", "ours", "ending"),
    [
        (Target("times", 4), 2, "| 2 s | them | 8 s | 4x faster | 4x faster | met |"),
        (Target("times", 4), 4, "| 2x faster | 4x faster | **missed** |"),
        (Target("within", 2), 12, "| 1.5x slower | within 2x | met |"),
        (Target("within", 2), 24, "| 3x slower | within 2x | **missed** |"),
        (Target("under", 3), 3, "| under 3 s | **missed** |"),
        (Target("at least", 3), 3, "| at least 3 s | met |"),
        (Target("times", 4), None, "|  | them | 8 s |  | 4x faster | not measured |"),
    ],
)
def test_a_row_is_judged_by_its_target(target, ours, ending):
    shown = table.render({"b": [Row("work", "ours", target, "them", "theirs")]}, results(ours=ours, theirs=8))
    assert shown.splitlines()[2].endswith(ending)
    assert shown.endswith("Measured on an abacus.")


def test_a_job_writes_settings_that_a_federation_accepts(tmp_path):
    write_inputs(Bench(tmp_path, sample.FOLDER, True, ExitStack()), Job(str(tmp_path), "mlp", 2, 2, rounds=7))
    assert load(tmp_path / "federation.yaml").rounds == 7


def test_the_docs_get_one_table_and_keep_their_text(tmp_path):
    page = tmp_path / "speed.md"
    page.write_text(suite.PAGE.read_text())
    for text in ("the first table", "the second table"):
        table.write_into(page, text)
    assert "the first table" not in page.read_text()
    assert f"{table.BEGIN}\n\nthe second table\n\n{table.END}\n\n## Method" in page.read_text()


def test_a_failing_peer_is_not_measured_and_stops_nothing(tmp_path, monkeypatch):
    def absent(bench):
        raise FileNotFoundError("no such peer")

    proofs = suite.BENCHMARKS["proofs"]
    monkeypatch.setitem(
        suite.BENCHMARKS, "proofs", replace(proofs, parts={"npm": absent, "ours": proofs.parts["ours"]})
    )
    saved = tmp_path / "results.json"
    suite.run(["proofs"], saved, tmp_path, quick=True, say=print)

    assert set(json.loads(saved.read_text())["proofs"]["figures"]) == {"verify", "verify absent", "witnesses"}
    shown = suite.render(["proofs"], saved)
    verdicts = [line.split("|")[-2].strip() for line in shown.splitlines() if line.startswith("| proofs")]
    assert verdicts == ["not measured", "reduced size", "reduced size", "not measured"]
    assert "Not measured in proofs (npm): no such peer" in shown
    with pytest.raises(BadInput, match="full size"):
        suite.write_docs(saved)
