"""Federations of real nodes, whose folders are left at each stage of an erasure."""

from contextlib import closing

import evidence
import numpy as np
import past
from fl_nodes.claim import make_claim
from lab.simulation import Simulation
from wire import armour
from wire.federation import Settings
from wire.node_pb2 import Setup

from fl_nodes import data, unlearning

MODEL = {"model": "tiny_models.py:classifier", "input_shape": (1, 8, 8), "classes": 5}


def write_data(folder, count, records=200):
    """Returns the files, each of which holds noisy copies of the same five shapes."""
    chance = np.random.default_rng(0)
    shapes, labels = chance.random((5, 8, 8)), np.arange(records) % 5
    paths = [folder / f"site{number + 1}.npz" for number in range(count)]
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        images = 0.7 * shapes[labels] + 0.3 * chance.random((records, 8, 8))
        np.savez(path, x=(255 * images).astype(np.uint8), y=labels)
    return paths


def simulation(sample, count, **settings):
    paths = write_data(sample.parents[1] / "data", count)
    examples = [data.load(path, MODEL["input_shape"], tuple("01234")) for path in paths]
    settings = Settings(**MODEL, rounds=3, epochs=2, marking_rounds=5, min_participants=count, **settings)
    run = Simulation(sample / "federation", settings, examples, seed=0)
    for node, path in zip(run.nodes, paths, strict=True):
        node.member.folder.keep(Setup(data=str(path), model=MODEL["model"]))
    return run


def names_in(run):
    sites = {node.member.id: f"site{site + 1}" for site, node in enumerate(run.nodes)}
    return {request.id.hex(): sites[request.participant] for request in run.records.requests.all()}


def leave_and_test(run, sample):
    run.run()
    evidence.audit_midway(run.folder, sample)
    run.leave(0)
    run.run()
    run.verify_unlearning(0)
    folder = run.nodes[0].member.folder
    armour.save(sample / "site1.probes", unlearning.probe_file(unlearning.signed_departure(folder)))
    armour.save(sample / "site3.claim", make_claim(run.nodes[2].member.folder, "A hospital")[0])


def tested(sample):
    """Site 1 has left and tested. Site 2 has erased ten records and trains on."""
    with closing(simulation(sample, 3)) as run:
        run.leave(1, now=True, records=range(10))
        leave_and_test(run, sample)
        names = names_in(run)
    evidence.audit_at_the_end(sample / "federation", sample, names)


def a2e(sample):
    with closing(simulation(sample, 3, watermark="a2e", a2e_epochs=20)) as run:
        leave_and_test(run, sample)
        names = names_in(run)
    evidence.audit_at_the_end(sample / "federation", sample, names)


def under_way(sample):
    """Site 1 has yet to test. Site 2 is marking, and site 3 has been told to leave but has not run since."""
    with past.own_time(), closing(simulation(sample, 5)) as run:
        run.run()
        run.leave(0)
        run.run()
        run.leave(1)
        start = run.records.head.model_round
        run.run(lambda: run.records.head.model_round > start + 1)
        assert run.request_of(1) is None
        run.leave(2, now=True)


SITES = {"tested": tested, "a2e": a2e, "under-way": under_way}
