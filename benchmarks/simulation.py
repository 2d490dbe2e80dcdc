"""`fl-lab simulate` beside Flower's simulation. Both score every round's model on the test data."""

import sys
import time
from contextlib import closing
from pathlib import Path

from benchmarks.bench import BIN, Bench, Benchmark, Figures
from benchmarks.federation import PROVEN
from benchmarks.inputs import write_inputs
from benchmarks.job import Job, round_seconds
from benchmarks.peers import runtimes
from benchmarks.peers.installing import flower
from benchmarks.table import Row, Target
from fl_core.base.errors import Failed
from fl_nodes.journal import NodeFolder

_FLOWER = f"{runtimes.FLOWER}, simulation"
# Passes a command's lines on, each after the time at which it came.
_STAMP = (
    "import subprocess, sys, time; child = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True);"
    "[print(time.time(), line, end='') for line in child.stdout]; sys.exit(child.wait())"
)


def require_proofs(simulation: Path, expected: int) -> None:
    proven = 0
    for site in simulation.glob("sites/site*"):
        with closing(NodeFolder(site)) as folder:
            proven += sum(turn.outcome == PROVEN for turn in folder.turns())
    if proven != expected:
        raise Failed(f"the simulation's sites verified {proven} proofs, not {expected}")


def _job(bench: Bench) -> Job:
    job = Job(str(bench.folder), "lenet5", *bench.size((100, 10, 30), (20, 3, 3)), scored=True)
    write_inputs(bench, job)
    return job


def _ours(bench: Bench) -> Figures:
    job, began = _job(bench), time.monotonic()
    command = BIN / "fl-lab", "simulate", "--data", bench.data, "--sites", job.sites, "--device", "cpu"
    lines = bench.run(sys.executable, "-S", "-c", _STAMP, *command).splitlines()
    whole = time.monotonic() - began
    require_proofs(bench.folder / "simulation", job.rounds * job.per_round)
    ends = [float(line.split()[0]) for line in lines if "model of round" in line]
    return {"whole": whole, "round": round_seconds(ends)}


def _flower(bench: Bench) -> Figures:
    flower(bench)  # installed before the clock starts
    job, began = _job(bench), time.monotonic()
    ends = runtimes.simulation(bench, job)
    return {"flower whole": time.monotonic() - began, "flower round": round_seconds(ends)}


SIMULATE = Benchmark(
    [
        Row("`fl-lab simulate`, LeNet-5, 10 of 100, 30 rounds", "whole", Target("times", 2), _FLOWER, "flower whole"),
        Row("one of its rounds", "round", Target("times", 2), _FLOWER, "flower round"),
    ],
    {"ours": _ours, "Flower": _flower},
)
