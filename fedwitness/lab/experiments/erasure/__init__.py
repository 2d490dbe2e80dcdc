"""Measures the verdicts that honest and dishonest servers get, through the real contract and nodes.

PyTorch is imported only when it runs. docs/watermark.md has the figures.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from fedwitness.lab.experiments.erasure.setting import SETTINGS, Setting

if TYPE_CHECKING:
    from fedwitness.lab.experiments.erasure.summary import Summary

__all__ = ["SETTINGS", "Setting", "run"]


def run(
    data: Path, out: Path, *, setting: Setting, leavers: int = 20, seed: int = 1000, device: str = "cpu"
) -> "Summary":
    """Runs the trials that the file `out` lacks, adding a line for each, and sums up the first `leavers`."""
    from fedwitness.lab.experiments.erasure.experiment import complete
    from fedwitness.lab.experiments.erasure.summary import summarise

    return summarise(complete(data, out, setting, leavers, seed, device))
