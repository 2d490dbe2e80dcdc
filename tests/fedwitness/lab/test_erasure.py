"""The erasure experiment in a small form, and its arithmetic."""

import json
import subprocess
import sys
from fractions import Fraction

import pytest
from click.testing import CliRunner

from fedwitness.lab.data import sample
from fedwitness.lab.experiments import erasure
from fedwitness.lab.experiments.erasure import experiment, results, trial
from fedwitness.lab.experiments.erasure.cli import command
from fedwitness.lab.experiments.erasure.summary import summarise

SMALL = erasure.Setting(
    "mlp",
    sites=5,
    per_round=4,
    rounds=6,
    dirichlet=10,
    training_on=(10,),
    long_training_on=12,
    long_trials=1,
    tosses=50,
)


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    out = tmp_path_factory.mktemp("erasure") / "trials.jsonl"
    erasure.run(sample.FOLDER, out, setting=SMALL, leavers=1, seed=0)
    return out


def invoke(*arguments):
    return CliRunner().invoke(command, ["--data", str(sample.FOLDER), *map(str, arguments)])


def target(trials, words):
    (found,) = [each for each in summarise(trials).targets if words in each.claim]
    return found


def test_honest_retraining_loses_the_mark_and_no_dishonest_server_is_acquitted(kept):
    (only,) = results.read(kept)
    servers = only.servers
    assert only.marking.gap >= 0.6
    assert abs(only.marking.cost) < 0.05
    assert servers["retraining"].verdict != "NOT FORGOTTEN"
    assert servers["retraining"].gap < 0.3
    for name in ("doing nothing", "training on for 10 rounds", "training on for 12 rounds"):
        assert (servers[name].verdict, servers[name].finding) == ("NOT FORGOTTEN", "PRESENT")
    for name in ("going back to before the mark", "subtracting the marked updates"):
        assert servers[name].verdict == "NOT FORGOTTEN"
        assert servers[name].gap < only.marking.gap / 2
    assert servers["retraining, answering from the marked model"].verdict == "DISPUTED"
    for lie in ("answering from the marked model", "serving a broken model"):
        assert servers[f"retraining, {lie}"].audited == "NOT FORGOTTEN"
    assert servers["retraining"].audited == servers["retraining"].verdict
    assert target([only], "no dishonest server").measured == "0 of 7"


def test_rerun_adds_only_the_missing_trials_and_keeps_those_of_other_seeds(kept, tmp_path, monkeypatch):
    (first,) = results.read(kept)
    out, foreign = tmp_path / "trials.jsonl", first.model_copy(update={"seed": 7, "number": 1})
    results.write(out, [first, foreign])
    monkeypatch.setattr(experiment, "_trial", lambda *given: first.model_copy(update={"number": given[-1]}))
    assert erasure.run(sample.FOLDER, out, setting=SMALL, leavers=2, seed=0).leavers == 2
    assert [(each.seed, each.number) for each in results.read(out)] == [(0, 0), (7, 1), (0, 1)]


def test_command_prints_a_table_or_json_and_does_not_pass_what_it_could_not_measure(kept, monkeypatch):
    monkeypatch.setitem(erasure.SETTINGS, "quick", SMALL)
    arguments = ["--setting", "quick", "--seed", 0, "--leavers", 1, "--out", kept]
    table, as_json = invoke(*arguments), invoke(*arguments, "--json")
    assert "1 NOT FORGOTTEN; 1 present" in table.stdout
    assert "of 50 tosses, too few to tell" in table.stdout
    assert json.loads(as_json.stdout)["servers"]["doing nothing"]["verdicts"] == {"NOT FORGOTTEN": 1}
    assert table.exit_code == as_json.exit_code != 0


def test_file_of_something_else_is_refused_and_left_alone(tmp_path):
    (out := tmp_path / "notes.txt").write_text("my notes\n")
    result = invoke("--out", out)
    assert result.exit_code == 2
    assert "does not hold this experiment's trials" in result.stderr
    assert out.read_text() == "my notes\n"


@pytest.mark.parametrize(
    ("server", "change", "words"),
    [
        ("retraining", {"audited": "NOT FORGOTTEN"}, "never NOT FORGOTTEN"),
        ("retraining", {"audited": "EXCLUDED BY LINEAGE"}, "FORGOTTEN at least 95%"),
        ("doing nothing", {"audited": "EXCLUDED BY LINEAGE"}, "no dishonest server"),
        ("training on for 10 rounds", {"finding": "UNCLEAR"}, "watermark alone"),
    ],
)
def test_wrong_verdict_misses_its_target(kept, server, change, words):
    (only,) = results.read(kept)
    only.servers[server] = only.servers[server].model_copy(update=change)
    assert target([only], words).met is False
    assert summarise([only]).exit_status == 1


def test_cost_accusations_and_selection_are_held_to_their_limits(kept):
    (only,) = results.read(kept)
    for cost, accusations, drawn, met in [(0.004, 10, 85, True), (0.006, 11, 95, False)]:
        only.marking.cost, only.marking.draws, only.marking.drawn = cost, 100, drawn
        only.tosses, only.accusations = 10_000, accusations
        assert [target([only], words).met for words in ("costs", "accused", "selection")] == [met] * 3


def test_tosses_accuse_at_the_tests_own_rate():
    # Only the split that makes marks of all four right answers reaches α: one of the 70 that there are.
    right = [True] * 4 + [False] * 4
    assert trial.accusations(right, Fraction(1, 70), 7000, [0]) == pytest.approx(100, abs=30)
    assert trial.accusations(right, Fraction(1, 71), 700, [0]) == 0


def test_command_loads_without_pytorch():
    check = (
        "import sys, fedwitness.lab.experiments.erasure.cli; sys.exit('torch' in sys.modules or 'numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
