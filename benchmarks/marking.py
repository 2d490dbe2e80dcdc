"""All that a leaver computes for its watermark, beside one run of the A2E paper's Algorithm 1.

Algorithm 1 has the paper's batch size, and its update is boosted so that one run is enough. Either side must
get its mark into the real global model.
"""

import statistics
from dataclasses import replace
from functools import partial

from benchmarks.bench import Bench, Benchmark, Figures
from benchmarks.table import Row, Target
from chaincode import finding
from lab import datasets
from lab.judging import request_erasure
from lab.papers.cases import BOOSTED, DEFAULT, Case
from lab.papers.sites import Cast, method_for
from lab.world import Split, found
from wire.errors import Failed


def _marking(case: Case, bench: Bench) -> Figures:
    split = bench.size(Split(20, 0.9, 600), Split(4, None, 300))
    keys = bench.size({"participants_per_round": 10}, {"model": "mlp"})
    trained = found(bench.folder / "trained", datasets.load("fashion-mnist", bench.data), split, keys, seed=1000)
    trained.train_to(bench.size(12, 4))
    method, seconds = method_for(case, trained.settings, bench.size(300, 20)), []
    for site in range(bench.size(3, 1)):
        cast = Cast(method, site, colluders=0)
        with replace(trained, equip=cast.equip).copy() as world, world.open() as simulation:
            request = request_erasure(simulation, site)
        if not request.HasField("mark") or finding.gap(request.mark.counts, request.mark.pairs) < finding.GAP_TAKEN:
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
