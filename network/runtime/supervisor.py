"""Holds what the two runtimes share: starting a server, keeping its log, and undoing a failed start."""

import signal
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fl_core.base.errors import Unavailable

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True)
class Program:
    """A server to run, with a version that changes whenever it must be restarted."""

    name: str
    command: Sequence[str | Path]
    folder: Path | None = None
    environment: Mapping[str, str] | None = None
    version: str = ""  # of what it reads when it starts
    once: bool = False  # it has a job to finish, and is not started again after that


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back, which could otherwise fall between a server's start and its record."""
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


class Supervisor(ABC):
    """Starts, finds and stops one folder's servers by name."""

    def __init__(self, folder: Path) -> None:
        self._logs = folder / "logs"
        self._log_starts: dict[str, int] = {}
        self._added: list[str] = []

    @abstractmethod
    def running(self) -> list[str]: ...

    @abstractmethod
    def version(self, name: str) -> str | None:
        """Returns the version that a running server was started with, or None if it is not running."""

    @abstractmethod
    def has_ended(self, name: str) -> bool:
        """Tells whether a server is not running, or has had to be brought back since this command started it."""

    @abstractmethod
    def stop(self, names: Iterable[str]) -> None: ...

    @abstractmethod
    def _launch(self, program: Program) -> None: ...

    @uninterrupted()
    def start(self, program: Program, *, replacing: bool = False) -> None:
        """Starts a server. One that is `replacing` a running server is not stopped by a later failure."""
        self._logs.mkdir(exist_ok=True)
        self.log(program.name).touch(mode=0o600)
        self._log_starts[program.name] = self.log(program.name).stat().st_size
        if not replacing:
            self._added.append(program.name)
        self._launch(program)

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """On any failure, stops what was started inside it and leaves the rest running."""
        before = len(self._added)
        try:
            yield
        except BaseException:
            self.stop(self._added[before:])
            del self._added[before:]
            raise

    def check(self, names: Iterable[str]) -> None:
        for name in names:
            if self.has_ended(name):
                lines = self.output(name).strip().splitlines()
                cause = [line for line in lines if line.startswith("panic: ")] or lines  # Go says it first
                raise Unavailable("\n".join([f"{name} has stopped; its log is {self.log(name)}", *cause[-1:]]))

    def log(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    def output(self, name: str) -> str:
        """Returns what a server has logged since this command started it."""
        if name not in self._log_starts:
            return ""
        with self.log(name).open("rb") as log:
            log.seek(self._log_starts[name])
            return log.read().decode(errors="replace")
