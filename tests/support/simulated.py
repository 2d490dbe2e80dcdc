"""Small simulated federations that really train, on the shipped sample."""

import shutil
from contextlib import closing, contextmanager
from functools import cache

from chaincode.federation_yaml import Settings
from fedwitness.lab.data import sample
from fedwitness.lab.data.split import shares
from fedwitness.lab.simulation.federation import Simulation
from fl_nodes import data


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
