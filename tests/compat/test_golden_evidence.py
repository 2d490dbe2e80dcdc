"""The first release's bundles, folders, checkpoints and reports verify, with the verdicts that it gave."""

import pytest
from support.auditing import audit
from support.golden import BUNDLES, FOLDERS, SITES, expected_of

PINNED = ("request", "deadline", "deleted", "covered_updates", "method")
PINNED_IF_SAME_VERDICT = ("verdict", "model", "lineage", "watermark")
CHECK_STATUSES = ["passed", "attested", "incomplete", "failed"]  # from best to worst
RESULTS = {0: "VERIFIED", 3: "INCOMPLETE", 1: "FAILED"}  # by exit status, from best to worst

# Where today's rules judge a request more harshly, by the request's name in histories.py.
WORSE_TODAY = {
    "nothing deleted": "NOT FORGOTTEN",
    "renamed before its deletion": "NOT FORGOTTEN",
    "tested at the deadline": "EXCLUDED BY LINEAGE",  # on a model that was not yet retrained
    "tested in the replay": "INCONCLUSIVE",  # likewise
}
REPORTS = [
    ("histories/aggregation", "report-rounds.json"),
    ("fabric/separate", "report.json"),
    *(
        ("histories/clean-findings", f"report{end}")
        for end in (".json", "-early.json", "-request.html", "-request.pdf")
    ),
    *((f"histories/{name}", "report.json") for name in ("corrected-findings", "neglect", "federaser-cut-short")),
    *((name, "report-request.json") for name in ("histories/scale", *SITES)),
]


def offline(sample):
    return "--bundle", sample / "evidence.bundle", "--trust", sample / "trust.json"


def from_checkpoint(sample):
    return *offline(sample), "--checkpoint", sample / "early.checkpoint"


def verify_as_then(sample, then, *words):
    """Runs `audit verify`, and holds what it says to `then`, which is what the first release said."""
    now, names = audit("verify", *words, "--json", status=None), expected_of(sample)["names"]
    assert worst_check(now) == worst_check(then["said"]), now["checks"]
    exit_statuses = [then["status"]]
    for new, old in zip(now["requests"], then["said"]["requests"], strict=True):
        name, pinned = names[old["request"]], PINNED
        assert new["by_version"]["1"] == old["verdict"], name
        if name in WORSE_TODAY:
            assert new["verdict"] == WORSE_TODAY[name]
            exit_statuses.append(new["exit_status"])
        else:
            pinned += PINNED_IF_SAME_VERDICT
        assert {key: new[key] for key in pinned} == {key: old[key] for key in pinned}, name
    assert now["result"] == RESULTS[max(exit_statuses, key=list(RESULTS).index)]


def worst_check(said):
    """Leaves out the check that compares an old report's verdicts with today's."""
    statuses = [each["status"] for each in said["checks"] if each.get("id") != "report_verdict"]
    return max(statuses, key=CHECK_STATUSES.index)


@pytest.mark.parametrize("name", BUNDLES)
def test_a_bundle_verifies_from_a_checkpoint_of_its_early_blocks(sample):
    expected = expected_of(sample)
    verify_as_then(sample, expected["bundle"], "--all", *from_checkpoint(sample))
    for which, then in list(expected["requests"].items())[:1]:
        verify_as_then(sample, then, "--request", which, *from_checkpoint(sample))


@pytest.mark.parametrize(("name", "report"), REPORTS)
def test_a_report_verifies(sample, report):
    verify_as_then(sample, expected_of(sample)["reports"][report], "--report", sample / report, *offline(sample))


@pytest.mark.parametrize("name", FOLDERS)
def test_a_folder_verifies_from_its_checkpoint_and_afresh(sample):
    for fresh in ([], ["--fresh"]):
        verify_as_then(sample, expected_of(sample)["folder"], "--all", "--dir", sample / "federation", *fresh)


@pytest.mark.parametrize("name", SITES)
def test_a_reward_claim_verifies_and_exported_probes_repeat_the_test(sample):
    assert audit("verify", "--claim", sample / "site3.claim", *offline(sample), "--json")["claim"]
    words = "--probes", sample / "site1.probes", "--model", "tiny_models.py:classifier", "--dir", sample / "federation"
    assert "The signed answers are" in audit("recheck", *words)
