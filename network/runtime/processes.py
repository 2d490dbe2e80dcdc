"""Runs servers as processes that outlive the command that started them, and come back when they die.

Whoever starts or stops one holds the folder's lock.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from fl_core.base.errors import BadInput, Failed, Unavailable
from fl_core.base.files import write_private
from network.runtime import records
from network.runtime.supervisor import Program, Supervisor, uninterrupted
from network.runtime.supervisord import Supervisord

PROBLEMS = {problem.exit_status: problem for problem in (Failed, BadInput, Unavailable)}


class Processes(Supervisor):
    """Supervises one folder's processes, through supervisord."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.supervisord = Supervisord(folder)
        self._run = folder / "run"
        self._started: dict[str, psutil.Process | None] = {}  # as this command started each, unless it ended at once

    def running(self) -> list[str]:
        return [record.stem for record in sorted(self._run.glob("*.pid")) if self.find(record.stem)]

    def find(self, name: str) -> psutil.Process | None:
        found = records.recall(self._record(name))
        return found[0] if found else None

    def version(self, name: str) -> str | None:
        """Returns None too for a server that nothing would bring back, so that it is started afresh."""
        found, supervisord = records.recall(self._record(name)), self.supervisord.process()
        with suppress(psutil.NoSuchProcess):
            return found[1] if found and supervisord and found[0].ppid() == supervisord.pid else None
        return None

    def has_ended(self, name: str) -> bool:
        process = self._started[name] if name in self._started else self.find(name)
        return process is None or not records.is_alive(process)

    def describe(self, program: Program) -> None:
        """Says what to run the next time that a server starts, which may be after its death."""
        server = {
            "command": list(map(str, program.command)),
            "folder": str((program.folder or self._run).absolute()),
            "log": str(self.log(program.name).absolute()),
            "environment": program.environment,
            "settings": {name: value for name, value in os.environ.items() if name.startswith("FEDWITNESS_")},
            "version": program.version,
        }
        write_private(self._run / f"{program.name}.server", json.dumps(server).encode())

    def _launch(self, program: Program) -> None:
        self.describe(program)
        pid = self.supervisord.start(program.name, once=program.once)
        self._started[program.name] = None
        with suppress(psutil.NoSuchProcess):
            self._started[program.name] = psutil.Process(pid) if pid else None

    @uninterrupted()
    def stop(self, names: Iterable[str]) -> None:
        names = list(names)
        if not self.supervisord.stop(names):
            self.supervisord.quit()
        self._end(names)  # what release 0.1.0 started, or a supervisord that has died

    @uninterrupted()
    def stop_all(self) -> list[str]:
        """Stops every process, and returns the names of the servers that were running."""
        running = self.running()
        self.stop(record.stem for pattern in ("*.pid", "*.server") for record in self._run.glob(pattern))
        return running

    def exit_status(self, name: str) -> int | None:
        """Returns a server's exit status; None while it runs, or if another command started it."""
        return self.supervisord.exit_status(name) if name in self._started and self.has_ended(name) else None

    def pass_on_error(self, name: str) -> None:
        """Raises the error with which one of our own programs ended."""
        _, reported, message = f"\n{self.output(name)}".rpartition("\nerror: ")
        status = self.exit_status(name)
        if reported and status in PROBLEMS:
            raise PROBLEMS[status](message.strip())
        self.check([name])

    def _end(self, names: list[str]) -> None:
        records.end([process for name in names if (process := self.find(name))])
        for name in names:
            self._started.pop(name, None)
            self._record(name).unlink(missing_ok=True)

    def _record(self, name: str) -> Path:
        return self._run / f"{name}.pid"
