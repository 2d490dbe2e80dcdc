"""Whether time and memory grow faster than the job: a tiny model, simulated and audited at two chain lengths."""

import time

import numpy as np

from benchmarks.bench import BIN, ONE_THREAD, Bench, Benchmark, Figures
from benchmarks.inputs import write_settings
from benchmarks.simulation import require_proofs
from benchmarks.table import Row, Target

_SITES = 3


def _at(bench: Bench, length: str, rounds: int) -> Figures:
    write_settings(bench, input_shape=[2], classes=2, rounds=rounds)
    command = BIN / "fl-lab", "simulate", "--data", "tiny.npz", "--sites", _SITES, "--device", "cpu"
    simulated, simulation_peak = bench.weigh(*command, "--dir", length, "--json", env=ONE_THREAD)
    require_proofs(bench.folder / length, rounds * _SITES)
    began = time.monotonic()
    _, peak = bench.weigh(BIN / "audit", "verify", "--all", "--dir", length, "--json")
    return {
        f"{length} audit": time.monotonic() - began,
        f"{length} peak": peak,
        f"{length} state": sum(file.stat().st_size for file in (bench.folder / length).glob("audit/checkpoint*")),
        f"{length} simulation": simulated["seconds"],
        f"{length} simulation peak": simulation_peak,
    }


def _ours(bench: Bench) -> Figures:
    inputs = np.random.default_rng(0).standard_normal((30, 2), np.float32)
    np.savez(bench.folder / "tiny.npz", x=inputs, y=(inputs[:, 0] > 0).astype(np.int64))
    figures = _at(bench, "short", bench.size(100, 3)) | _at(bench, "long", bench.size(1000, 30))
    return figures | {f"more {what}": figures[f"long {what}"] - figures[f"short {what}"] for what in ("peak", "state")}


GROWTH = Benchmark(
    [
        Row("simulating 1,000 rounds", "long simulation", Target("within", 10), "100 rounds", "short simulation"),
        Row("`audit verify --all` on them", "long audit", Target("within", 10), "100 rounds", "short audit"),
        Row("that audit's peak memory", "long peak", None, "100 rounds", "short peak", "bytes"),
        Row("the growth of that peak", "more peak", Target("within", 1), "that of its state", "more state", "bytes"),
    ],
    {"ours": _ours},
)
