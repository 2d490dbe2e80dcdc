"""Reports: what they say, that text stays text, and that an edited one fails."""

import csv
import io
import json
import shutil
from pathlib import Path

import jsonschema
import pypdf
import pytest
from support import forgery
from support.auditing import audit, failure, statuses, wind_clock
from support.simulated import simulated
from support.stage import staged

from chaincode.state import statement_of
from fedwitness.audit.report import schema, signature
from fl_core.messages import armour
from fl_core.messages.generated.audit_pb2 import Contributions
from fl_core.messages.signing import SigningKey, decode, sign
from fl_nodes.commands.export_claim import make_claim

NAME = '=1+1 </title><script>document.title="owned"</script> #panic("x") $a$ *b* "é",'
SCHEMA = Path(__file__).parents[3] / "docs" / "report.schema.json"
FORMS = ("report.html", "report.pdf", "report.json")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with a federation whose leaver was forgotten, a report of that in each form, and its bundle."""
    folder = tmp_path_factory.mktemp("made")
    with simulated(folder / "federation", name=NAME, rounds=5, alpha=1e-6) as run:
        run.run()
        run.leave(0)
        run.run()
        run.verify_unlearning(0)
        armour.save(folder / "claim", make_claim(run.nodes[1].member.folder, "North Clinic")[0])
        where, outputs = ("--dir", run.folder), [word for form in FORMS for word in ("-o", folder / form)]
        audit("report", "--request", run.request_of(0).id.hex()[:6], *where, *outputs, "--csv", folder / "tables")
        audit("trust", *where, "-o", folder / "trust")
        audit("export", *where, "--with-files", "-o", folder / "bundle")
        run.made = folder
        yield run


def check(made, path, status=0, what="--report"):
    offline = ("--bundle", made.made / "bundle", "--trust", made.made / "trust")
    return audit("verify", what, path, *offline, "--json", status=status)


def pages(path):
    return [
        " ".join(page.extract_text().replace("’", "'").split()) for page in pypdf.PdfReader(path, strict=True).pages
    ]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_verifies_against_its_bundle(made, form):
    assert statuses(check(made, made.made / form))["report's facts"] == "passed"


def test_the_json_follows_the_published_schema(made):
    published = json.loads(SCHEMA.read_text())
    assert published == schema.Sealed.model_json_schema(), "run `make schema`"
    jsonschema.validate(json.loads((made.made / "report.json").read_text()), published)


def test_the_first_page_answers_a_lawyers_questions_and_the_rest_gives_the_evidence(made):
    first, *rest = pages(made.made / "report.pdf")
    for words in (
        "FORGOTTEN",
        "What was asked",
        "What was done",
        "before the deadline",
        "does not show",
        "single party",
    ):
        assert words in first
    assert all(f"Article {number}" in first for number in ("12(3)", "17", "19")) and "#panic(" in first
    for words in (
        "Timeline",
        "Lineage",
        "Accuracy by round",
        "controls",
        "only attested",
        "proven",
        "audit verify --report",
    ):
        assert words in " ".join(rest)


def test_the_power_is_that_of_the_test_that_was_run(made):
    (request,) = json.loads((made.made / "report.json").read_text())["report"]["facts"]["requests"]
    assert request["test"]["power"] > 0.99 and request["answer"]["own"]["false_answers"] == 0
    assert "Theorem 1" not in (made.made / "report.html").read_text()


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on the PATH")
def test_the_page_in_a_browser(made):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, fetched, errors = browser.new_page(), [], []
        page.on("request", lambda request: fetched.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto((made.made / "report.html").as_uri())
        assert page.title() == "Evidence report on an erasure request" and page.locator("script").count() == 0
        assert NAME in page.locator(".note").first.inner_text()
        assert page.locator(".verdict strong").inner_text() == "FORGOTTEN"
        assert [figure.bounding_box()["height"] > 100 for figure in page.locator("svg").all()] == [True] * 3
        assert len(fetched) == 1 and not errors
        for width in (1200, 380):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        browser.close()


def test_a_name_is_no_formula_in_a_spreadsheet(made):
    tables = {
        path.stem: list(csv.reader(io.StringIO(path.read_text("utf-8-sig"))))
        for path in (made.made / "tables").iterdir()
    }
    assert ["Federation", "'" + NAME] in tables["ledger"]
    assert not any(cell.startswith(tuple("=+-@")) for rows in tables.values() for row in rows for cell in row)
    assert len(tables["rounds"]) == made.state.head.last_round + 2 and len(tables["recipients"]) == 3


@pytest.mark.parametrize(
    ("form", "old", "new"),
    [
        ("report.html", b">FORGOTTEN<", b">NOT FORGOTTEN<"),
        ("report.html", b" -->\n", b" -->\n<p>And more.</p>"),
        ("report.html", b"fedwitness-seal", b"nothing"),
        ("report.pdf", b"/Type", b"/Typo"),
        ("report.json", b'"FORGOTTEN"', b'"DISPUTED"'),
        ("report.json", b'"verdict":', b'"verdict": "PENDING", "verdict":'),
        ("report.json", b'"overdue": false', b'"overdue": "no"'),
    ],
)
def test_an_edited_report(made, tmp_path, form, old, new):
    original = (made.made / form).read_bytes()
    (tmp_path / form).write_bytes(original.replace(old, new))
    assert old in original and failure(check(made, tmp_path / form, 1))[0] == "report's signature"


def resealed(made, path, identity, change=lambda report: None):
    report = json.loads((made.made / "report.json").read_text())["report"]
    change(report)
    path.write_bytes(signature.seal(schema.Report.model_validate(report), identity, path.suffix))
    return path


def test_a_report_signed_from_outside_or_by_no_auditor(made, tmp_path):
    for identity in (forgery.outsider("Partner", "auditor"), made.consortium.identity("Partner", "admin")):
        assert "not an auditor" in failure(check(made, resealed(made, tmp_path / "r.json", identity), 1))[1]


def test_a_false_report_that_its_auditor_signed(made, tmp_path):
    def lie(report):
        report["facts"]["requests"][0]["verdict"] = "NOT FORGOTTEN"

    path = resealed(made, tmp_path / "r.html", made.consortium.identity("Partner", "auditor"), lie)
    found, detail = failure(check(made, path, 1))
    assert found == "report's facts" and detail.startswith("block ")


def test_a_report_cannot_excuse_a_check_by_listing_it_among_its_deletions(made, tmp_path):
    def excuse(report):
        report["checks"]["deletions"]["00"] = {"id": "rounds", "check": "rounds", "status": "incomplete", "detail": ""}

    path = resealed(made, tmp_path / "r.json", made.consortium.identity("Partner", "auditor"), excuse)
    audit("export", "--dir", made.folder, "-o", tmp_path / "bundle")
    audit("verify", "--report", path, "--bundle", tmp_path / "bundle", "--trust", made.made / "trust", status=3)


def test_true_facts_behind_other_pages_are_not_passed(made, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(
            signature._PAGES,
            ".html",
            signature.Form(lambda report: b"<p>All lies.</p>", signature._after_html, b"<!-- "),
        )
        path = resealed(made, tmp_path / "r.html", made.consortium.identity("Partner", "auditor"))
    assert statuses(check(made, path, 3))["report's wording"] == "incomplete"


def test_a_report_of_another_ledger(made, tmp_path):
    with staged(tmp_path / "other") as stage:
        audit("report", "--dir", stage.folder, "-o", tmp_path / "r.json", "-o", tmp_path / "r.pdf")
    assert failure(check(made, tmp_path / "r.json", 1))[0] == "report's ledger"


def test_without_files_a_report_is_made_and_says_what_was_not_recomputed(made, tmp_path):
    audit("export", "--dir", made.folder, "-o", tmp_path / "bundle")
    words = ("--dir", made.folder, "--bundle", tmp_path / "bundle", "--trust", made.made / "trust")
    assert "--with-files" in audit("report", *words, "-o", tmp_path / "r.pdf", status=3)
    first, *rest = pages(tmp_path / "r.pdf")
    assert "INCOMPLETE" in first and "endorsed but not recomputed" in first and "proven Every" not in " ".join(rest)
    check(made, tmp_path / "r.pdf")  # whoever has the files can make up for it


def test_no_report_is_made_from_evidence_that_fails(tmp_path):
    with staged(tmp_path / "f") as stage:
        stage.enrol(2)
        stage.play()
        (stage.folder / "store" / statement_of(stage.state.updates.all(1)[0]).update.hex()).write_bytes(b"swapped")
        audit("report", "--dir", stage.folder, "-o", tmp_path / "r.html", status=1)
    assert not (tmp_path / "r.html").exists()


def test_a_report_still_verifies_after_the_ledger_has_grown_and_its_rounds_were_erased(tmp_path):
    with staged(tmp_path / "f", rounds=3) as stage:
        leaver, *_ = stage.enrol(3)
        stage.serve()
        where = ("--dir", stage.folder)
        audit("report", "--rounds", "2-3", *where, "-o", tmp_path / "r.html")
        assert "within 0-3" in audit("report", "--rounds", "2-9", *where, "-o", tmp_path / "x.html", status=2)
        assert ".pdf" in audit("report", *where, "-o", tmp_path / "x.docx", status=2)
        stage.ask_erasure(leaver)
        stage.serve()
        assert "attested, erased" in audit("verify", "--report", tmp_path / "r.html", *where)


def test_the_first_page_says_when_a_request_is_overdue(tmp_path, monkeypatch):
    with staged(tmp_path / "f", rounds=1) as stage:
        leaver, _ = stage.enrol(2)
        stage.play()
        request = stage.ask_erasure(leaver).hex()
        wind_clock(monkeypatch, days=40)
        audit("report", "--request", request, "--dir", stage.folder, "-o", tmp_path / "one.pdf", status=1)
        audit("report", "--dir", stage.folder, "-o", tmp_path / "all.pdf", status=1)
        audit("verify", "--report", tmp_path / "one.pdf", "--dir", stage.folder)
    assert all(words in pages(tmp_path / "one.pdf")[0] for words in ("NOT FORGOTTEN", "The deadline has passed"))
    assert "REQUESTS NOT MET" in pages(tmp_path / "all.pdf")[0]


def test_a_report_that_passes_an_old_block_off_as_recent(tmp_path, monkeypatch):
    with staged(tmp_path / "f", rounds=1) as stage:
        leaver, _ = stage.enrol(2)
        stage.play()
        stage.ask_erasure(leaver)
        with monkeypatch.context() as patch:
            wind_clock(patch, days=40)
            audit("report", "--dir", stage.folder, "-o", tmp_path / "r.json", status=1)
        words = ("verify", "--report", tmp_path / "r.json", "--dir", stage.folder, "--json")
        assert "still to come" in failure(audit(*words, status=1))[1]
        stage.serve()
        wind_clock(monkeypatch, days=41)
        assert "older than the report, which omits it" in failure(audit(*words, status=1))[1]


def test_an_approximate_method_lists_what_it_keeps(tmp_path):
    with staged(tmp_path / "f", rounds=3, unlearning="subtract") as stage:
        leaver, *_ = stage.enrol(3)
        stage.serve()
        request = stage.ask_erasure(leaver).hex()
        stage.serve()
        audit("report", "--request", request, "--dir", stage.folder, "-o", tmp_path / "r.html")
    assert "4 updates of others, in rounds 2-3" in (tmp_path / "r.html").read_text()


def test_a_claim_says_which_rounds_a_correction_has_taken_out(tmp_path):
    with simulated(tmp_path / "f", rounds=2, unlearning="subtract") as run:
        run.run()
        for site in (0, 1):
            armour.save(tmp_path / f"claim{site}", make_claim(run.nodes[site].member.folder, "a clinic")[0])
        run.leave(0, now=True)
        run.run()
        for site in (0, 1):
            claim = audit("verify", "--claim", tmp_path / f"claim{site}", "--dir", run.folder, "--json")["claim"]
            assert [each["in_current_model"] for each in claim["rounds"]] == [bool(site)] * 2


def test_a_claim_for_anothers_rounds_or_in_anothers_name(made, tmp_path):
    assert check(made, made.made / "claim", what="--claim")["claim"]["claimant"] == "North Clinic"
    claim = armour.load(made.made / "claim", type(make_claim(made.nodes[1].member.folder, "")[0]))
    stated, thief = decode(Contributions, claim.contributions.body), made.nodes[2].member

    def failing(key):
        claim.contributions.CopyFrom(sign(key, stated))
        armour.save(tmp_path / "claim", claim)
        return failure(check(made, tmp_path / "claim", 1, "--claim"))[0]

    stated.rounds.append(stated.rounds[0])
    assert failing(made.nodes[1].member.key) == "contributions"
    del stated.rounds[-1]
    stated.claimant = "South Clinic"
    assert failing(SigningKey.generate()) == "claim's signature"
    stated.participant = thief.id
    assert failing(thief.key) == "contributions"
