"""What a benchmark is, and the scratch folder and processes that each of its parts is given."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import psutil

from benchmarks.table import Row
from fl_core.base.errors import Failed

T = TypeVar("T")
Figures = dict[str, float]

BIN = Path(sys.executable).parent
ONE_THREAD = {"OMP_NUM_THREADS": "1"}  # for processes that outnumber the cores
PATIENCE_SECONDS = 900

# A process's peak starts from that of its parent, so a small parent stands between it and the harness.
_WEIGH = (
    "import resource, subprocess, sys; status = subprocess.call(sys.argv[1:]);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(status)"
)
_PEAK_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Cost:
    output: str
    seconds: float
    peak: int  # the resident bytes of its largest process


@dataclass(frozen=True)
class Benchmark:
    rows: Sequence[Row]
    parts: Mapping[str, Callable[["Bench"], Figures]]  # by side; one may fail without the others


@dataclass
class Bench:
    folder: Path  # shared by a benchmark's parts
    data: Path
    quick: bool
    cleanup: ExitStack
    _started: dict[str, subprocess.Popen[bytes]] = field(default_factory=dict)

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def run(self, *words: object, env: Mapping[str, str] = {}) -> str:
        """Its standard output. It must succeed."""
        with self._launch(words, env, subprocess.PIPE, subprocess.PIPE) as process:
            try:
                output, errors = process.communicate(timeout=PATIENCE_SECONDS)
            finally:
                _end(process)
        if process.returncode:
            command, said = shlex.join(map(str, words)), (output + errors).decode()[-1500:]
            raise Failed(f"{Path(str(words[0])).name} ended with status {process.returncode}\n{command}\n{said}")
        return output.decode()

    def seconds(self, *words: object) -> float:
        return timed(lambda: self.run(*words))

    def weigh(self, *words: object, env: Mapping[str, str] = {}) -> Cost:
        began = time.perf_counter()
        return _cost(self.run(*_weighed(words), env=env), began)

    def start_weighed(self, name: str, *words: object) -> Callable[[], Cost]:
        """For a server. What is returned stops it."""
        began = time.perf_counter()
        self.start(name, *_weighed(words))

        def stop() -> Cost:
            psutil.Process(self._started[name].pid).children()[0].terminate()
            self.wait_for(name)
            return _cost(self.log(name), began)

        return stop

    def start(self, name: str, *words: object, env: Mapping[str, str] = {}) -> None:
        """It runs until the part ends."""
        with (self.folder / f"{name}.log").open("wb") as log:
            self._started[name] = self._launch(words, env, log, log)
        self.cleanup.callback(_end, self._started[name])

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text()

    def wait_for(self, *names: str) -> None:
        """Until they have all succeeded."""
        self.wait_until(lambda: all(self._started[name].poll() == 0 for name in names))

    def wait_until(self, condition: Callable[[], object]) -> None:
        """No figure comes from this wait: what is waited for keeps its own times."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            for name, process in self._started.items():
                if process.poll():
                    raise Failed(f"{name} ended with status {process.returncode}\n{self.log(name)[-1500:]}")
            if time.monotonic() > deadline:
                raise Failed(f"it had not finished after {PATIENCE_SECONDS} s")
            time.sleep(0.25)

    def _launch(self, words: Sequence[object], env: Mapping[str, str], out: Any, err: Any) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            list(map(str, words)), cwd=self.folder, env={**os.environ, **env}, stdout=out, stderr=err
        )


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _weighed(words: Sequence[object]) -> Sequence[object]:
    return [sys.executable, "-S", "-c", _WEIGH, *words]


def _cost(said: str, began: float) -> Cost:
    output, _, peak = said.rstrip().rpartition("\n")
    return Cost(output, time.perf_counter() - began, int(peak) * _PEAK_UNIT)


def _end(process: subprocess.Popen[bytes]) -> None:
    """With its descendants, which in Flower and Ray leave its process group."""
    if process.poll() is None:
        for member in [*psutil.Process(process.pid).children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()
