"""Aggregating stored MobileNetV2 updates, beside Flower's rules and beside SHA-256 alone."""

import json
import sys
from dataclasses import asdict
from functools import partial

import numpy as np

from benchmarks import idle_mobilenet
from benchmarks.bench import Bench, Benchmark, Figures
from benchmarks.peers.installing import FLOWER_BIN, flower
from benchmarks.peers.runtimes import FLOWER
from benchmarks.table import Row, Target
from fl_core.store.api import FolderStore
from fl_core.tensors.tensor_file import SALT_SIZE, encode
from fl_nodes.ml import models

# Flower's strategies for the median and the trimmed mean decode their arrays and then make the same NumPy calls.
_FLOWER_FORMS = {
    "fedavg": ("aggregate", "aggregate_inplace", "aggregate_arrayrecords"),
    "median": ("aggregate_median",),
    "trimmed_mean": ("aggregate_trimmed_avg",),
    "krum": ("aggregate_krum", "select_multikrum"),
}
_ROBUST = {"median": ("median", 4), "trimmed_mean": ("trimmed mean", 4), "krum": ("Krum", 2)}
_ROBUST_COUNTS = (10, 50)


def _write_files(bench: Bench, count: int) -> str:
    """The name of a file that lists them. Those that an earlier part made are used again."""
    module, store, random = idle_mobilenet.build(), FolderStore(bench.folder / "store"), np.random.default_rng()
    weights, listing, count = models.weights_of(module), bench.folder / "files.json", bench.size(count, 5)

    def stored(tensors: models.Weights) -> str:
        return store.put(encode(tensors, random.bytes(SALT_SIZE))).hex()

    def noise(like: np.ndarray) -> np.ndarray:
        return np.asarray(random.standard_normal(like.shape, np.float32) / 100).astype(like.dtype)

    files = json.loads(listing.read_text()) if listing.exists() else {"base": stored(weights), "updates": []}
    while len(files["updates"]) < count:
        update = {name: noise(each) for name, each in weights.items()}
        files["updates"].append([stored(update), int(random.integers(1, 6000))])
    layout = [asdict(spec) for spec in models.layout_of(module)]
    listing.write_text(json.dumps(files | {"layout": layout, "count": count, "repeats": bench.size(3, 1)}))
    return listing.name


def _ours(rule: str, counts: tuple[int, ...], bench: Bench) -> Figures:
    figures = {}
    for count in counts:
        cost = bench.weigh(sys.executable, "-m", "benchmarks.our_rules", _write_files(bench, count), rule)
        times = json.loads(cost.output)
        figures |= {
            f"{rule} {count}": times["rule"],
            f"{rule} {count} hash": times["hash"],
            f"{rule} {count} peak": cost.peak,
        }
    return figures


def _flower(rule: str, counts: tuple[int, ...], bench: Bench) -> Figures:
    figures, env = {}, flower(bench)
    for count in counts:
        program = FLOWER_BIN / "python", "-m", "benchmarks.peers.flower_rules", _write_files(bench, count)
        costs = [bench.weigh(*program, form, env=env) for form in _FLOWER_FORMS[rule]]
        figures[f"flower {rule} {count}"] = min(float(cost.output) for cost in costs)
        figures[f"flower {rule} {count} peak"] = min(cost.peak for cost in costs)
    return figures


FEDAVG = Benchmark(
    [
        Row(
            "FedAvg of 100 MobileNetV2 updates, hashed and checked",
            *("fedavg 100", Target("times", 3), f"{FLOWER}, fastest form", "flower fedavg 100"),
        ),
        Row("the same", "fedavg 100", Target("within", 1.5), "SHA-256 alone", "fedavg 100 hash"),
        Row(
            "its peak memory",
            *("fedavg 100 peak", Target("times", 10), f"{FLOWER}, smallest form", "flower fedavg 100 peak", "bytes"),
        ),
    ],
    {"ours": partial(_ours, "fedavg", (100,)), "Flower": partial(_flower, "fedavg", (100,))},
)
ROBUST = Benchmark(
    [
        Row(
            f"{name} of {count}, hashed and checked",
            *(f"{rule} {count}", Target("times", times), f"{FLOWER}, fastest form", f"flower {rule} {count}"),
        )
        for rule, (name, times) in _ROBUST.items()
        for count in _ROBUST_COUNTS
    ],
    {
        f"{side} {name}": partial(part, rule, _ROBUST_COUNTS)
        for rule, (name, _) in _ROBUST.items()
        for side, part in (("our", _ours), ("Flower's", _flower))
    },
)
