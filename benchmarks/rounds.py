"""A whole round of ten nodes on real Fabric, beside Flower's two ways of running one."""

import multiprocessing
import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import torch

from benchmarks import federation, task
from benchmarks.bench import Bench, Benchmark, Figures, timed
from benchmarks.inputs import write_inputs
from benchmarks.job import IDLE, Job, round_seconds
from benchmarks.peers import runtimes
from benchmarks.table import Row, Target

_DEPLOYMENT, _LEGACY = f"{runtimes.FLOWER}, deployment runtime", f"{runtimes.FLOWER}, `start_server`"


def _job(bench: Bench, model: str, rounds: int) -> Job:
    sites = bench.size(10, 3)
    job = Job(str(bench.folder), model, sites, sites, bench.size(rounds, 2))
    write_inputs(bench, job, limit=1 if model == IDLE else None)
    return job


def _ours(model: str, bench: Bench) -> Figures:
    job = _job(bench, model, 12)
    federation.fabric_up(bench)
    figures = {"ours": round_seconds(federation.train(bench, job))}
    if model != IDLE:
        bench.cleanup.close()
        figures["training"] = _training_alone(job)
        figures["overhead"] = figures["ours"] - figures["training"]
    return figures


def _training_alone(job: Job) -> float:
    """Every site's epoch, spread over the cores with nothing else to do."""
    spawning = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(os.cpu_count(), spawning, torch.set_num_threads, (1,)) as pool:
        times = [timed(lambda: list(pool.map(partial(_train, job), range(job.sites)))) for _ in range(6)]
    return statistics.median(times[1:])


def _train(job: Job, site: int) -> None:
    task.train(job.model, job.data_of(site), dict(np.load(job.initial_model)))


def _benchmark(model: str, what: str, *more: Row) -> Benchmark:
    return Benchmark(
        [
            Row(what, "ours", Target("times", 30), _DEPLOYMENT, "deployment"),
            Row("the same", "ours", Target("within", 2), _LEGACY, "legacy"),
            *more,
        ],
        {
            "ours": partial(_ours, model),
            "Flower's start_server": lambda bench: {
                "legacy": round_seconds(runtimes.legacy(bench, _job(bench, model, 12)))
            },
            "Flower's deployment runtime": lambda bench: {
                "deployment": round_seconds(runtimes.deployment(bench, _job(bench, model, 3)))
            },
        },
    )


MLP = _benchmark(
    "mlp",
    "a round of 10 MLP nodes on Fabric, every proof verified",
    Row("their training alone", "training"),
    Row("the round, less that training", "overhead", Target("under", 1)),
)
MOBILENET = _benchmark(IDLE, "a round of 10 MobileNetV2 nodes on Fabric, training left out")
