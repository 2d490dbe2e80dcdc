"""Keeps a simulated federation that can be copied, so that several futures share one past."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from chaincode.federation_yaml import Settings
from fedwitness.lab.data.catalogue import Loaded
from fedwitness.lab.data.split import shares
from fedwitness.lab.simulation.federation import Simulation
from fl_nodes.data import Examples

_ENDLESS = 1_000_000  # rounds, and seconds in each, so that neither ends a trial


@dataclass(frozen=True)
class Split:
    """Says how a data set is divided among sites."""

    sites: int
    dirichlet: float | None  # None: i.i.d.
    max_examples: int | None  # at each site


@dataclass(frozen=True)
class World:
    """Holds all that it takes to open a simulated federation again, or to copy it."""

    folder: Path
    settings: Settings
    sites: Sequence[Examples]
    test: Examples
    seed: int
    device: str = "cpu"
    equip: Callable[[Simulation], None] = lambda simulation: None  # changes how sites behave, each time it is opened

    @contextmanager
    def open(self) -> Iterator[Simulation]:
        simulation = Simulation(self.folder, self.settings, self.sites, seed=self.seed, device=self.device)
        with closing(simulation):
            self.equip(simulation)
            yield simulation

    @contextmanager
    def copy(self, **rules: str) -> Iterator["World"]:
        """Yields a temporary copy of a world that is not open. Any `rules` are agreed when the copy is opened."""
        with tempfile.TemporaryDirectory(dir=self.folder.parent) as folder:
            shutil.copytree(self.folder, folder, dirs_exist_ok=True)
            yield replace(self, folder=Path(folder), settings=self.settings.model_copy(update=rules))

    def train_to(self, depth: int) -> None:
        """Trains until the model is `depth` rounds deep, ignoring erasure requests."""
        with self.open() as simulation:
            simulation.run(lambda: simulation.state.head.depth >= depth, unlearn=False)


def found(folder: Path, loaded: Loaded, split: Split, keys: Mapping[str, Any], seed: int) -> World:
    """Returns a federation that has yet to train. `keys` are those of federation.yaml."""
    divided = shares(loaded.train.labels.numpy(), split.sites, dirichlet=split.dirichlet, seed=seed)
    endless = {"rounds": _ENDLESS, "round_seconds": _ENDLESS, "min_participants": split.sites}
    sites = [loaded.train.subset(share[: split.max_examples]) for share in divided]
    return World(folder, Settings.model_validate({**loaded.settings, **endless, **keys}), sites, loaded.test, seed)
