"""All that a leaver computes for its watermark, beside one run of the A2E paper's Algorithm 1.

Algorithm 1 has the paper's batch size, and its update is boosted so that one run is enough. Either side must
get its mark into the real global model.
"""

import statistics
from dataclasses import replace
from functools import partial

from benchmarks.bench import Bench, Benchmark, Figures
from benchmarks.table import Row, Target
from chaincode.watermark import hypothesis_test
from fedwitness.lab.data import catalogue
from fedwitness.lab.experiments.papers.sites import Roles, method_for
from fedwitness.lab.experiments.papers.trial_spec import BOOSTED, DEFAULT, Case
from fedwitness.lab.simulation.erasure import request_erasure
from fedwitness.lab.simulation.snapshots import Split, found
from fl_core.base.errors import Failed


def _marking(case: Case, bench: Bench) -> Figures:
    split = bench.size(Split(20, 0.9, 600), Split(4, None, 300))
    keys = bench.size({"participants_per_round": 10}, {"model": "mlp"})
    trained = found(bench.folder / "trained", catalogue.load("fashion-mnist", bench.data), split, keys, seed=1000)
    trained.train_to(bench.size(12, 4))
    method, seconds = method_for(case, trained.settings, bench.size(300, 20)), []
    for site in range(bench.size(3, 1)):
        cast = Roles(method, site, colluders=0)
        with replace(trained, equip=cast.equip).copy() as world, world.open() as simulation:
            request = request_erasure(simulation, site)
        if (
            not request.HasField("mark")
            or hypothesis_test.gap(request.mark.counts, request.mark.pairs) < hypothesis_test.GAP_TAKEN
        ):
            raise Failed(f"the mark of site {site + 1} did not take")
        seconds.append(cast.seconds)
    return {case.watermark: statistics.median(seconds)}


MARKING = Benchmark(
    [Row("marking, every turn, in CPU time", DEFAULT, Target("times", 5), "Algorithm 1's 300 epochs, once", BOOSTED)],
    {
        "ours": partial(_marking, Case(watermark=DEFAULT)),
        "Algorithm 1": partial(_marking, Case(watermark=BOOSTED, marking={"batch_size": 1024})),
    },
)
