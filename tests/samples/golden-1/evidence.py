"""Writes a federation's bundle, checkpoints and reports, and notes what the audit says of them."""

import json
import shutil
import tempfile
from pathlib import Path

import past
from audit.cli import main
from click.testing import CliRunner


def audit(*words):
    """Returns the command's exit status, and its output if that is JSON."""
    done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code != 2, done.output
    return {"status": done.exit_code, "said": json.loads(done.stdout) if "--json" in words else None}


def export(federation, folder):
    """Returns the options with which an audit reads the new bundle."""
    audit("trust", "--dir", federation, "-o", folder / "trust.json")
    audit("export", "--dir", federation, "--with-files", "-o", folder / "evidence.bundle")
    return "--bundle", folder / "evidence.bundle", "--trust", folder / "trust.json"


def audit_midway(federation, sample):
    """Leaves a checkpoint in the federation's folder, another for its bundle, and a report that will grow old."""
    with tempfile.TemporaryDirectory() as scratch:
        audit("verify", "--all", *export(federation, Path(scratch)), "--checkpoint", sample / "early.checkpoint")
    audit("report", "--dir", federation, "-o", sample / "report-early.json")


def audit_at_the_end(federation, sample, names, reports=(), *, in_place=False):
    """`names` gives each request's name by its id, and `reports` the suffixes of more reports of the last."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = federation if in_place else shutil.copytree(federation, Path(scratch, "federation"))
        offline = export(copy, sample)
        audit("report", "--dir", copy, "-o", sample / "report.json")
        if names:
            outputs = [word for suffix in ("json", *reports) for word in ("-o", sample / f"report-request.{suffix}")]
            audit("report", "--dir", copy, "--request", list(names)[-1], *outputs)
        else:
            audit("report", "--dir", copy, "--rounds", "2-3", "-o", sample / "report-rounds.json")
        with past.today():
            expected = {
                "names": names,
                "bundle": audit("verify", "--all", *offline, "--json"),
                "requests": {which: audit("verify", "--request", which, *offline, "--json") for which in names},
                "reports": {
                    path.name: audit("verify", "--report", path, *offline, "--json")
                    for path in sorted(sample.glob("report*"))
                },
            }
            if not in_place:
                expected["folder"] = audit("verify", "--all", "--dir", copy, "--json")
    assert not any(each["status"] for each in expected["reports"].values()), expected["reports"]
    (sample / "expected.json").write_text(json.dumps(expected, indent=1))
    verdicts = {names[each["request"]]: each["verdict"] for each in expected["bundle"]["said"]["requests"]}
    print(sample, "exit", expected["bundle"]["status"], verdicts, flush=True)
