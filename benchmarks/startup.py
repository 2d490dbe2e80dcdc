"""How soon the commands answer: `fabric-up`, every `--help`, and both `status` commands on a running federation."""

import statistics
from collections.abc import Iterator
from importlib.metadata import distribution

import click

from benchmarks import federation
from benchmarks.bench import BIN, Bench, Benchmark, Figures
from benchmarks.inputs import write_inputs
from benchmarks.job import Job
from benchmarks.table import Row, Target


def _median(bench: Bench, program: str, *words: str) -> float:
    return statistics.median(bench.seconds(BIN / program, *words) for _ in range(bench.size(3, 1)))


def _paths(command: click.Command, *path: str) -> Iterator[tuple[str, ...]]:
    yield path
    for name, inner in getattr(command, "commands", {}).items():
        yield from _paths(inner, *path, name)


def _help(bench: Bench) -> Figures:
    programs = distribution("fedwitness").entry_points.select(group="console_scripts")
    paths = [path for program in programs for path in _paths(program.load(), program.name)]
    times = {" ".join([*path, "--help"]): _median(bench, *path, "--help") for path in paths}
    return times | {"help": max(times.values())}


def _on_fabric(bench: Bench) -> Figures:
    job = Job(str(bench.folder), "mlp", sites=2, per_round=2, rounds=bench.size(10, 1))
    write_inputs(bench, job, limit=32)
    seconds = federation.fabric_up(bench)
    federation.train(bench, job)
    return {
        "fabric-up": seconds,
        "gateway": _median(bench, "fl-gateway", "status"),
        "node": _median(bench, "fl-node", "status", "--dir", "site0"),
    }


STARTUP = Benchmark(
    [
        Row("`fabric-up`, a new federation", "fabric-up", Target("under", 15)),
        Row("the slowest `--help` of all commands", "help", Target("under", 0.3)),
        Row("`fl-gateway status`", "gateway", Target("under", 0.3)),
        Row("`fl-node status`", "node", Target("under", 0.3)),
    ],
    {"help": _help, "on Fabric": _on_fabric},
)
