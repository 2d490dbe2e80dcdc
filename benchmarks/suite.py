"""Running benchmarks by name, and saving each one's figures as it finishes."""

import json
import os
import platform
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks import aggregation, auditing, closing, growth, marking, proofs, rounds, simulation, startup, table
from benchmarks.bench import Bench
from fl_core.base.errors import BadInput
from fl_core.base.files import write_private

PAGE = Path(__file__).parent.parent / "docs" / "speed.md"


BENCHMARKS = {
    "round-mlp": rounds.MLP,
    "round-mobilenet": rounds.MOBILENET,
    "fedavg": aggregation.FEDAVG,
    "robust": aggregation.ROBUST,
    "proofs": proofs.PROOFS,
    "closing": closing.CLOSING,
    "marking": marking.MARKING,
    "simulate": simulation.SIMULATE,
    "startup": startup.STARTUP,
    "audit": auditing.AUDIT,
    "many-rounds": growth.ROUNDS,
    "many-sites": growth.SITES,
    "large-model": growth.MODEL,
}


def run(names: Sequence[str], saved: Path, data: Path, quick: bool, say: Callable[[str], None]) -> None:
    results = load(saved)
    for name in names:
        results[name] = _measure(name, data, quick, say)
        write_private(saved, json.dumps(results, indent=2).encode())


def load(saved: Path) -> dict[str, Any]:
    try:
        return json.loads(saved.read_bytes()) if saved.exists() else {}
    except ValueError as error:
        raise BadInput(f"{saved} does not hold saved results ({error}); name another file with --json") from None


def render(names: Sequence[str], saved: Path) -> str:
    return table.render({name: BENCHMARKS[name].rows for name in names}, load(saved))


def write_docs(saved: Path) -> None:
    results = load(saved)
    if not results or any(result["quick"] for result in results.values()):
        raise BadInput(f"{saved} must hold results, all at full size; run `make bench` first")
    table.write_into(PAGE, render(list(BENCHMARKS), saved))


def _measure(name: str, data: Path, quick: bool, say: Callable[[str], None]) -> dict[str, Any]:
    figures, problems = dict[str, float](), {}
    with tempfile.TemporaryDirectory(prefix="bench", ignore_cleanup_errors=True) as folder:
        for side, part in BENCHMARKS[name].parts.items():
            began = time.monotonic()
            say(f"{name}: {side} ...")
            try:
                with ExitStack() as cleanup:
                    figures |= part(Bench(Path(folder), data, quick, cleanup))
            except Exception as problem:  # of any kind: the other parts are still worth measuring
                problems[side] = str(problem).partition("\n")[0] or type(problem).__name__
                say(f"{name}: {side} was not measured: {type(problem).__name__}: {problem}")
            else:
                say(f"{name}: {side} took {time.monotonic() - began:.0f} s")
    return {"figures": figures, "problems": problems, "machine": _machine(), "quick": quick}


def _machine() -> str:
    processor = platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    memory = psutil.virtual_memory().total / 2**30
    software = f"{platform.system()}, Python {platform.python_version()}"
    return f"{os.cpu_count()} cores of {processor}, {memory:.0f} GiB, {software}"
