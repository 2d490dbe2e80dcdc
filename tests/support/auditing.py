"""The `audit` command, run in this process."""

import io
import json

from click.testing import CliRunner

from fedwitness.audit.cli import main
from fedwitness.audit.evidence.bundle import Writer
from fedwitness.audit.evidence.trust import Trust
from fl_core.base.clock import now_ms
from fl_core.ledger.protocol.blocks import header_hash


def audit(*words, status=0):
    """Its output, parsed if it is JSON. A status of None accepts any."""
    done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert status in (None, done.exit_code), f"exit {done.exit_code}:\n{done.output}"
    return json.loads(done.stdout) if "--json" in words and done.stdout else done.output


def wind_clock(monkeypatch, days):
    """Stops the auditor's clock so many days from now, and returns that time."""
    time_ms = now_ms() + days * 86_400_000
    monkeypatch.setattr("fedwitness.audit.evidence.load.now_ms", lambda: time_ms)
    return time_ms


def statuses(result):
    return {each["check"]: each["status"] for each in result["checks"]}


def failure(result):
    """The first check that failed, and its detail."""
    assert result["result"] == "FAILED" and result["requests"] == []
    return next((each["check"], each["detail"]) for each in result["checks"] if each["status"] == "failed")


def write_bundle(path, blocks, files, filings=()):
    """`files` maps digests to whatever contents a test wants under them."""
    with path.open("wb") as output:
        writer = Writer(output)
        for block in blocks:
            writer.block(block)
        for filing in filings:
            writer.filing(filing)
        for digest, contents in sorted(files.items()):
            writer.file(digest, len(contents), io.BytesIO(contents))
        writer.end()
    return path


def write_trust(path, blocks, time_ms=None):
    Trust(header_hash(blocks[0].header), len(blocks) - 1, header_hash(blocks[-1].header), time_ms or now_ms()).save(
        path
    )
    return path
