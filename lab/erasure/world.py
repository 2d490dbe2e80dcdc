"""A federation that can be copied, so that several futures share one past."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from fl_nodes.data import Examples
from lab.simulation import Simulation
from wire.federation import Settings


@dataclass(frozen=True)
class World:
    folder: Path
    settings: Settings
    sites: Sequence[Examples]
    test: Examples
    seed: int

    @contextmanager
    def open(self) -> Iterator[Simulation]:
        with closing(Simulation(self.folder, self.settings, self.sites, seed=self.seed)) as simulation:
            yield simulation

    @contextmanager
    def copy(self, **rules: str) -> Iterator["World"]:
        """Of a world that is not open. The organisations agree to any `rules` when the copy is opened."""
        with tempfile.TemporaryDirectory(dir=self.folder.parent) as folder:
            shutil.copytree(self.folder, folder, dirs_exist_ok=True)
            yield replace(self, folder=Path(folder), settings=self.settings.model_copy(update=rules))

    def train_to(self, depth: int) -> None:
        """As a gateway that takes no notice of erasure requests."""
        with self.open() as simulation:
            simulation.run(lambda: simulation.records.head.depth >= depth, unlearn=False)
