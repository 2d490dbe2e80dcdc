"""One federated training, described once for us and for Flower."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path

IDLE = "idle_mobilenet"  # the model with which training is left out


@dataclass(frozen=True)
class Job:
    folder: str
    model: str
    sites: int
    per_round: int
    rounds: int
    scored: bool = False  # whether each round's model is run on the test data

    @property
    def initial_model(self) -> Path:
        return Path(self.folder, "initial.npz")

    @property
    def test_data(self) -> Path:
        return Path(self.folder, "test.npz")

    @property
    def round_ends(self) -> Path:
        """Where Flower's server leaves its times."""
        return Path(self.folder, "round-ends.json")

    def data_of(self, site: int) -> Path:
        return Path(self.folder, f"site{site}.npz")

    def encode(self) -> str:
        return json.dumps(asdict(self))


def round_seconds(ends: Sequence[float]) -> float:
    """From the time at which each round ended. That leaves out the first round, and with it all start-up."""
    return statistics.median(later - earlier for earlier, later in pairwise(ends))
