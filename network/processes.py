"""The process runtime: servers that outlive the command that started them.

A server is remembered in `run/` by its pid and its start time, so a pid that has been reused is never
signalled. The caller holds the folder's lock.
"""

import json
import signal
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from wire.errors import Unavailable
from wire.files import write_private

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_GRACE_S = 8
_POLL_S = 0.02


@dataclass(frozen=True)
class Program:
    name: str
    command: Sequence[str | Path]
    folder: Path | None = None
    environment: Mapping[str, str] | None = None


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back, which could otherwise fall between a process's start and its record."""
    caught: list[int] = []
    endings = _ENDINGS if threading.current_thread() is threading.main_thread() else ()
    handlers = {ending: signal.signal(ending, lambda number, _: caught.append(number)) for ending in endings}
    try:
        yield
    finally:
        for ending, handler in handlers.items():
            signal.signal(ending, handler)
        if caught:
            signal.raise_signal(caught[0])


class Processes:
    def __init__(self, folder: Path) -> None:
        self._records = folder / "run"
        self._logs = folder / "logs"
        self._started: dict[str, subprocess.Popen[bytes]] = {}
        self._log_starts: dict[str, int] = {}

    def running(self) -> list[str]:
        return [record.stem for record in sorted(self._records.glob("*.pid")) if self.find(record.stem)]

    def find(self, name: str) -> psutil.Process | None:
        try:
            record = json.loads(self._record(name).read_bytes())
            process = psutil.Process(record["pid"])
            return process if _is_alive(process) and _started_as(process, record) else None
        except (FileNotFoundError, ValueError, KeyError, TypeError, psutil.Error):
            return None

    @_uninterrupted()
    def start(self, program: Program) -> None:
        self._logs.mkdir(exist_ok=True)
        with self.log(program.name).open("ab") as log:
            self._log_starts[program.name] = log.tell()
            child = self._started[program.name] = subprocess.Popen(
                program.command,
                cwd=program.folder,
                env=program.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                umask=0o077,
            )
        started = psutil.Process(child.pid).create_time()
        record = {
            "pid": child.pid,
            "started": started,
            "after_boot": started - psutil.boot_time(),
            "last_argument": str(program.command[-1]),
        }
        write_private(self._record(program.name), json.dumps(record).encode())

    @_uninterrupted()
    def stop(self, names: Iterable[str]) -> None:
        names = list(names)
        _end([process for name in names if (process := self.find(name))])
        for name in names:
            if child := self._started.pop(name, None):
                child.kill()  # in case its record could not be written
                child.wait()
            self._record(name).unlink(missing_ok=True)

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """On any failure, stops what was started inside it and leaves the rest running."""
        before = set(self._started)
        try:
            yield
        except BaseException:
            self.stop(set(self._started) - before)
            raise

    def exit_status(self, name: str) -> int | None:
        """None while it runs, or if another command started it."""
        return self._started[name].poll() if name in self._started else None

    def check(self, names: Iterable[str]) -> None:
        for name in names:
            if not self.find(name):
                lines = self.output(name).strip().splitlines()
                cause = [line for line in lines if line.startswith("panic: ")] or lines  # Go says it first
                raise Unavailable("\n".join([f"{name} has stopped; its log is {self.log(name)}", *cause[-1:]]))

    def log(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    def output(self, name: str) -> str:
        """What it has written since this command started it."""
        if name not in self._log_starts:
            return ""
        with self.log(name).open("rb") as log:
            log.seek(self._log_starts[name])
            return log.read().decode(errors="replace")

    def _record(self, name: str) -> Path:
        return self._records / f"{name}.pid"


def _started_as(process: psutil.Process, record: Mapping[str, float]) -> bool:
    started = process.create_time()
    if started == record["started"]:
        return True
    # Linux counts from the boot, so there a start time moves whenever the clock is set.
    same_tick = abs(started - psutil.boot_time() - record["after_boot"]) < 0.005
    return same_tick and process.cmdline()[-1:] == [str(record["last_argument"])]


def _is_alive(process: psutil.Process) -> bool:
    try:
        # The first thread of a dying process is a zombie while the others still hold its ports and locks.
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False


def _end(processes: list[psutil.Process]) -> None:
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                end(process)
        deadline = time.monotonic() + _GRACE_S
        while (processes := [each for each in processes if _is_alive(each)]) and time.monotonic() < deadline:
            time.sleep(_POLL_S)
    if processes:
        raise Unavailable(f"process {processes[0].pid} does not end, even when killed; check its disk")
