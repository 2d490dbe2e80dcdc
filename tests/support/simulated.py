"""Small simulated federations that really train, on the shipped sample."""

import shutil
from contextlib import closing, contextmanager
from functools import cache

from fl_nodes import data
from lab import sample
from lab.simulation import Simulation
from lab.split import shares
from wire.federation import Settings


@cache
def sites(count=3, size=1200):
    examples = data.load(sample.FOLDER, sample.INPUT_SHAPE, sample.CLASSES)
    return [examples.subset(part[:size]) for part in shares(examples.labels.numpy(), count, dirichlet=None, seed=0)]


@contextmanager
def simulated(folder, *, count=3, size=1200, copy_of=None, **settings):
    """What the nodes print is in `.said`, by site."""
    if copy_of:
        shutil.copytree(copy_of, folder)
    said = {site: [] for site in range(count)}
    given = None if copy_of else Settings(**settings)
    with closing(
        Simulation(folder, given, sites(count, size), seed=0, say=lambda s, line: said[s].append(line))
    ) as run:
        run.said = said
        yield run
