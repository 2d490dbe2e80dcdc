"""Lists the evidence that the first release wrote. tests/samples/README.md says what it holds."""

import json
from pathlib import Path

ARCHIVES = sorted((Path(__file__).parents[1] / "samples" / "golden-1").glob("*.tar.xz"))
HISTORIES = [
    f"histories/{name}"
    for name in (
        *("aggregation", "rounds", "clean-findings", "corrected-findings", "neglect", "changes-of-method"),
        *("retrain", "rapid_retrain", "scale", "subtract", "federaser", "federaser-cut-short"),
    )
]
SITES = ["sites/tested", "sites/a2e"]
BUNDLES = [*HISTORIES, *SITES, "fabric/separate"]
FOLDERS = ["histories/rounds", "histories/neglect", "histories/federaser-cut-short", *SITES]


def expected_of(sample):
    """Returns what the first release's audit said of a sample."""
    return json.loads((sample / "expected.json").read_text())
