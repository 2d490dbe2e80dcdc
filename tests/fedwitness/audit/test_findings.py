"""What an audit finds beyond the ledger's own verdict, and that every command and report says the same of it."""

import json
from contextlib import ExitStack, closing

import pytest
from support.answers import answer
from support.auditing import audit, failure, statuses, wind_clock, write_trust
from support.gateways import Gateway
from support.releases import release_ending_at, upgrade
from support.stage import Stage, staged

from chaincode import verdict_text, versions
from fedwitness.audit.checks import rounds
from fedwitness.audit.report import plain_language
from fl_core.ledger.consortium.keys import organisation_key
from fl_core.messages import armour
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import encode, load_key, request_id, sign
from gateway.federation.invites.auditors import auditor_invite


@pytest.fixture
def stage(tmp_path):
    with staged(tmp_path / "federation", rounds=2) as stage:
        stage.enrol(4)
        stage.serve()
        yield stage


def stored(stage):
    store = stage.gateway.store
    return {digest: store.read(digest) for digest in store.digests()}


def erase(stage, key):
    """The request's id, and a copy of each file that went."""
    before, which = stored(stage), stage.ask_erasure(key)
    stage.serve()
    return which, [contents for digest, contents in before.items() if not stage.gateway.store.has(digest)]


def held_by_partner(stage, key):
    """A request that Partner has received, and that the ledger does not hold."""
    filing = stage.erasure_request(key)
    which = request_id(filing.request)
    receipt = pb.Countersignature(request=which, organisation="Partner", received_ms=stage.clock())
    filing.countersignature.CopyFrom(sign(load_key(organisation_key(stage.consortium, "Partner")), receipt))
    (stage.folder / "audit" / "unrecorded").mkdir(parents=True, exist_ok=True)
    (stage.folder / "audit" / "unrecorded" / f"1-{which.hex()}").write_bytes(encode(filing))
    return which.hex()


def offline(stage, folder, *options):
    audit("trust", "-o", folder / "trust", "--dir", stage.folder, status=None)
    audit("export", *options, "-o", folder / "bundle", "--dir", stage.folder, status=None)
    return "--bundle", folder / "bundle", "--trust", folder / "trust"


def report_of(stage, path, *words, status=0):
    audit("report", *words, "-o", path, "--dir", stage.folder, status=status)
    return json.loads(path.read_text())["report"] if path.suffix == ".json" else path.read_text()


def test_every_command_and_report_gives_the_one_answer(stage, tmp_path):
    which = stage.ask_erasure(stage.keys[0])
    for verdict in ("PENDING", "EXCLUDED BY LINEAGE"):
        true, where = answer(stage, which), ("--dir", stage.folder, "--json")
        expected = verdict_text.facts(true) | {"as_of": None}
        for case in (
            *audit("requests", *where),
            *audit("verify", "--all", *where)["requests"],
            *audit("verify", "--request", which.hex(), *where, status=true.exit_status)["requests"],
        ):
            assert {name: case[name] for name in expected} | {"as_of": None} == expected
        for scope in ([], ["--request", which.hex()]):
            (stated,) = report_of(stage, tmp_path / "report.json", *scope)["facts"]["requests"]
            assert (stated["verdict"], stated["answer"]["exit_status"]) == (verdict, true.exit_status)
        stage.serve()


def test_due_within_lists_the_unmet_requests_whose_deadline_is_that_near(stage, monkeypatch):
    erase(stage, stage.keys[0])
    unmet, where = stage.ask_erasure(stage.keys[1]).hex(), ("--dir", stage.folder)
    assert "or due within 7 days" in audit("requests", "--due-within", 7, *where)
    assert [each["request"] for each in audit("requests", "--due-within", 32, *where, "--json", status=1)] == [unmet]
    wind_clock(monkeypatch, days=27)
    assert unmet in audit("requests", "--due-within", 7, *where, status=1)
    audit("requests", "--overdue", *where)


def test_any_one_deleted_file_that_is_back_is_found_even_after_another_erasure(stage):
    which, copies = erase(stage, stage.keys[0])
    erase(stage, stage.keys[1])
    words = ("verify", "--request", which.hex(), "--dir", stage.folder, "--json")
    assert len(copies) == 2 + 2 + 3 + 3 and statuses(audit(*words))["deletion"] == "attested"
    for copy in copies:
        digest = stage.gateway.store.put(copy)
        (case,) = audit(*words, status=1)["requests"]
        assert (case["verdict"], case["adverse"]) == ("NOT FORGOTTEN", ["files_kept"])
        stage.gateway.store.delete(digest)


def test_a_file_that_is_back_is_the_headline_for_every_auditor(stage, tmp_path):
    which, copies = erase(stage, stage.keys[0])
    stage.gateway.store.put(copies[0])
    page = report_of(stage, tmp_path / "report.html", "--request", which.hex(), status=1)
    assert ">NOT FORGOTTEN<" in page and "KEPT" in page
    assert "REQUESTS NOT MET" in report_of(stage, tmp_path / "all.html", status=1)
    bundle = offline(stage, tmp_path, "--with-files")
    assert "NOT FORGOTTEN" in audit("verify", "--all", *bundle, status=1)  # by the trust file's word
    audit("verify", "--report", tmp_path / "report.html", *bundle)

    with ExitStack() as stack:
        Gateway(stage.folder, stack).start()
        armour.save(tmp_path / "invite", auditor_invite(stage.consortium, "Partner", True, 1))
        audit("join", "--dir", tmp_path / "outsider", "--invite", tmp_path / "invite")
        said = audit("verify", "--request", which.hex(), "--dir", tmp_path / "outsider", status=1)
    assert "1 of its files were kept" in said and "NOT FORGOTTEN" in said


def test_each_erasure_counts_its_own_deletions(stage, tmp_path):
    gone = [len(erase(stage, key)[1]) for key in stage.keys[:2]]
    deletions = [each["deletion"] for each in report_of(stage, tmp_path / "report.json")["facts"]["requests"]]
    assert [each["models"] + each["updates"] for each in deletions] == gone


def test_a_bundle_cannot_omit_a_request_that_the_trust_files_maker_holds(stage, tmp_path):
    bundle = offline(stage, tmp_path, "--with-files")
    which = held_by_partner(stage, stage.keys[0])
    audit("trust", "-o", tmp_path / "trust", "--dir", stage.folder)
    (case,) = audit("requests", *bundle, "--json")
    assert (case["request"], case["on_ledger"]) == (which, False)


def test_a_filing_that_cannot_be_recorded_is_listed(stage, tmp_path):
    which = held_by_partner(stage, stage.keys[0])
    stage.ahead_ms += 1000
    erase(stage, stage.keys[0])  # by another request, which leaves no room for the first
    for where in (("--dir", stage.folder), offline(stage, tmp_path, "--with-files")):
        for words in (["requests"], ["verify", "--all"], ["verify", "--request", which]):
            assert f"{which} was received and cannot be recorded" in audit(*words, *where, status=3)
    assert "FILINGS NOT RECORDED" in report_of(stage, tmp_path / "report.html", status=3)


def test_an_early_declaration_stays_on_show_once_the_request_is_met(stage, tmp_path):
    which = stage.ask_erasure(stage.keys[0])
    stage.submit("declare_done", pb.RequestId(request=which))
    stage.ahead_ms += 1000
    stage.submit("unlearn", pb.Unlearn(requests=[which], method=stage.state.federation.rules.unlearning))
    stage.serve()
    assert "EXCLUDED BY LINEAGE, adverse: declared early" in audit("requests", "--dir", stage.folder)
    page = report_of(stage, tmp_path / "report.html", "--request", which.hex())
    assert ">ADVERSE FINDINGS: EXCLUDED BY LINEAGE<" in page


def test_no_report_is_dated_ahead_by_its_trust_file(stage, tmp_path):
    bundle = offline(stage, tmp_path)
    write_trust(tmp_path / "trust", stage.blocks(), stage.clock() + 60 * 86_400_000)
    assert "still to come" in audit("report", *bundle, "--dir", stage.folder, "-o", tmp_path / "r.json", status=2)
    assert not (tmp_path / "r.json").exists()


def test_rewording_makes_no_report_false(stage, tmp_path, monkeypatch):
    erase(stage, stage.keys[0])
    report_of(stage, tmp_path / "report.json", "-o", tmp_path / "report.html")
    for sentences in (plain_language._EVENTS, plain_language.MEANINGS, rounds.TASKS, verdict_text.DOUBTS):
        for code in sentences:
            monkeypatch.setitem(sentences, code, "In other words.")
    audit("verify", "--report", tmp_path / "report.json", "--dir", stage.folder)
    found = statuses(audit("verify", "--report", tmp_path / "report.html", "--dir", stage.folder, "--json", status=3))
    assert (found["report's facts"], found["report's wording"]) == ("passed", "incomplete")


def test_one_audit_covers_both_versions_and_an_earlier_release_cannot_tell(tmp_path):
    with release_ending_at(versions.V1):
        stage = Stage(tmp_path / "federation", rounds=2)
    with closing(stage):
        stage.enrol(3)
        stage.serve()
        erase(stage, stage.keys[0])
        stage.ahead_ms += 1000
        upgrade(stage)
        erase(stage, stage.keys[1])
        bundle = offline(stage, tmp_path, "--with-files")
    found = audit("verify", "--all", *bundle, "--json")
    assert found["versions"] == [1, 2]
    assert [list(each["by_version"]) for each in found["requests"]] == [["1", "2"], ["2"]]
    assert "by version 1 from" in audit("verify", "--all", *bundle)
    with release_ending_at(versions.V1):
        for where in (bundle, ("--dir", stage.folder, "--fresh")):
            for words in (["verify", "--all"], ["requests"]):
                assert "upgrade fedwitness" in audit(*words, *where, status=3)


def test_a_report_of_a_later_format_asks_for_an_upgrade(stage, tmp_path):
    path = tmp_path / "report.json"
    report_of(stage, path)
    original, words = path.read_text(), ("verify", "--report", path, "--dir", stage.folder)
    path.write_text(original.replace('"format": 2', '"format": 3'))
    assert "upgrade fedwitness" in audit(*words, status=3)
    path.write_text(original.replace('"format": 2', '"format": 1'))
    assert failure(audit(*words, "--json", status=1))[0] == "report's signature"
