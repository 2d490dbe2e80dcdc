"""Whether time and memory grow faster than the job: whole commands, on one input and on one ten times its size."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.bench import BIN, Bench, Benchmark, Cost, Figures
from benchmarks.federation import PROVEN
from benchmarks.inputs import write_settings
from benchmarks.simulation import require_proofs
from benchmarks.table import Row, Target
from fl_core.base.errors import Failed

Costs = Iterator[tuple[str, Cost]]  # by the names in a benchmark's `commands`

_FACTOR = 10
_EXAMPLES_A_SITE = 10
_TINY = {"input_shape": [2], "classes": 2}
_BALLASTED = """\
import torch

def build():
    model = torch.nn.Linear(2, 2)
    model.ballast = torch.nn.Parameter(torch.ones({weights}), requires_grad=False)
    return model
"""


def _rounds(bench: Bench, rounds: int) -> Costs:
    sites = 3
    _write_examples(bench, sites)
    write_settings(bench, **_TINY, rounds=rounds)
    yield "simulate", _simulate(bench, sites)
    require_proofs(bench.folder / "simulation", rounds * sites)
    yield from _audits(bench, "simulation")
    state = sum(file.stat().st_size for file in (bench.folder / "simulation").glob("audit/checkpoint*"))
    yield "state", Cost("", 0, state)
    yield "report", bench.weigh(BIN / "audit", "report", "-o", "report.html", "-o", "report.pdf", "--dir", "simulation")
    yield "erase", (erased := _simulate(bench, sites, "--leave", 1))
    outcome = json.loads(erased.output)
    if outcome["requests"][0]["lineage"] != "clean" or outcome["rounds"] < 2 * rounds:
        raise Failed(f"the erasure did not retrain all {rounds} rounds")


def _sites(bench: Bench, sites: int) -> Costs:
    _write_examples(bench, sites)
    write_settings(bench, **_TINY, rounds=1, participants_per_round=sites, round_seconds=3600)
    yield (
        "split",
        bench.weigh(BIN / "fl-lab", "split", "--data", "tiny.npz", "--sites", sites, "--dirichlet", 0.9, "-o", "data"),
    )
    yield "simulate", _simulate(bench, sites)
    require_proofs(bench.folder / "simulation", sites)
    yield "verify", bench.weigh(BIN / "audit", "verify", "--all", "--dir", "simulation")


def _model(bench: Bench, megabytes: int) -> Costs:
    _write_examples(bench, 1)
    (bench.folder / "model.py").write_text(_BALLASTED.format(weights=megabytes * 10**6 // 4))
    write_settings(bench, **_TINY, model="model.py:build", rounds=1, min_participants=1, min_updates=1)
    stop_gateway = bench.start_weighed("gateway", BIN / "fl-gateway", "serve", "--embedded")
    bench.wait_until(lambda: "Serving" in bench.log("gateway"))
    bench.run(BIN / "fl-gateway", "invite", "-o", "invite")
    setup = "--invite", "invite", "--data", "tiny.npz", "--model", "model.py:build", "--device", "cpu"
    yield "node", (node := bench.weigh(BIN / "fl-node", "start", *setup, "--until-done"))
    if PROVEN not in node.output:
        raise Failed("the node verified no proof")
    yield "node's export", bench.weigh(BIN / "fl-node", "export-model", "-o", "model.safetensors")
    yield "gateway's export", bench.weigh(BIN / "fl-gateway", "export-model", "-o", "model.safetensors")
    yield "gateway", stop_gateway()
    yield from _audits(bench, "federation")


def _write_examples(bench: Bench, sites: int) -> None:
    inputs = np.random.default_rng(0).standard_normal((sites * _EXAMPLES_A_SITE, 2), np.float32)
    np.savez(bench.folder / "tiny.npz", x=inputs, y=(inputs[:, 0] > 0).astype(np.int64))


def _simulate(bench: Bench, sites: int, *more: object) -> Cost:
    return bench.weigh(
        BIN / "fl-lab", "simulate", "--data", "tiny.npz", "--sites", sites, "--device", "cpu", "--json", *more
    )


def _audits(bench: Bench, folder: str) -> Costs:
    audit = partial(bench.weigh, BIN / "audit")
    yield "verify", audit("verify", "--all", "--dir", folder)
    audit("trust", "-o", "trust", "--dir", folder)
    yield "export", audit("export", "--with-files", "-o", "bundle", "--dir", folder)
    yield "bundle", audit("verify", "--all", "--bundle", "bundle", "--trust", "trust")


def _benchmark(
    run: Callable[[Bench, int], Costs], sizes: tuple[int, int], unit: str, commands: Mapping[str, str], *more: Row
) -> Benchmark:
    """`sizes` are the smaller input's, in full and for a quick run."""

    def measure(bench: Bench) -> Figures:
        figures: Figures = {}
        for side, factor in (("small", 1), ("large", _FACTOR)):
            (folder := bench.folder / side).mkdir()
            for name, cost in run(replace(bench, folder=folder), factor * bench.size(*sizes)):
                figures |= {f"{side} {name} seconds": cost.seconds, f"{side} {name} bytes": cost.peak}
                figures[f"more {name} bytes"] = cost.peak - figures[f"small {name} bytes"]
        return figures

    small, large = (f"{factor * sizes[0]:,} {unit}" for factor in (1, _FACTOR))
    rows = [
        Row(what, f"large {name} {measured}", Target("within", _FACTOR), small, f"small {name} {measured}", measured)
        for name, command in commands.items()
        for what, measured in ((f"{command}, {large}", "seconds"), ("its peak memory", "bytes"))
    ]
    return Benchmark([*rows, *more], {"ours": measure})


_VERIFY = {"verify": "`audit verify --all`"}
_AUDITS = _VERIFY | {"export": "`audit export --with-files`", "bundle": "`audit verify --all --bundle`"}

ROUNDS = _benchmark(
    _rounds,
    (100, 3),
    "rounds",
    {"simulate": "`fl-lab simulate`", **_AUDITS, "report": "`audit report`", "erase": "an erasure by retraining"},
    Row(
        "the growth of the audit's peak",
        "more verify bytes",
        Target("within", 1),
        "its state's",
        "more state bytes",
        "bytes",
    ),
)
SITES = _benchmark(_sites, (1000, 20), "sites", {"split": "`fl-lab split`", "simulate": "`fl-lab simulate`", **_VERIFY})
MODEL = _benchmark(
    _model,
    (50, 1),
    "MB",
    {
        "node": "`fl-node start`, for one round",
        "gateway": "`fl-gateway serve --embedded`, from founding to exports",
        "node's export": "`fl-node export-model`",
        "gateway's export": "`fl-gateway export-model`",
        **_AUDITS,
    },
)
