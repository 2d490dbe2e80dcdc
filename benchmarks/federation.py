"""Our side, run as its users run it: `fabric-up`, and one `fl-node start` for each site."""

import json
import re
from collections import defaultdict
from datetime import datetime

from benchmarks.bench import BIN, ONE_THREAD, Bench
from benchmarks.inputs import IDLE_CODE
from benchmarks.job import IDLE, Job
from fl_core.base.errors import Failed

PROVEN = "included, proof verified"


def fabric_up(bench: Bench) -> float:
    """The seconds that it took. Fabric runs until the part ends."""
    seconds = bench.seconds(BIN / "fabric-up", "--runtime", "process")
    bench.cleanup.callback(bench.run, BIN / "fabric-down", "--delete", "--yes")
    return seconds


def train(bench: Bench, job: Job) -> list[float]:
    """For each round, the time at which its last node had verified its proof."""
    names = [f"site{site}" for site in range(job.sites)]
    for site, name in enumerate(names):
        bench.run(BIN / "fl-gateway", "invite", "-o", f"{name}.invite")
        bench.start(
            name,
            *(BIN / "fl-node", "start", "--dir", name, "--invite", f"{name}.invite", "--data", job.data_of(site)),
            *("--device", "cpu", "--log-format", "json"),
            *(("--model", IDLE_CODE) if job.model == IDLE else ()),
            env=ONE_THREAD,
        )
    bench.wait_until(lambda: all("training has finished" in bench.log(name) for name in names))
    proven = defaultdict(list)
    for line in (line for name in names for line in bench.log(name).splitlines() if PROVEN in line):
        entry = json.loads(line)
        proven[int(re.findall(r"\d+", entry["message"])[0])].append(datetime.fromisoformat(entry["time"]).timestamp())
    for number in range(1, job.rounds + 1):
        if len(proven[number]) != job.per_round:
            raise Failed(f"{len(proven[number])} of {job.per_round} nodes verified a proof in round {number}")
    return [max(proven[number]) for number in range(1, job.rounds + 1)]
