"""Runs servers as processes that outlive the command that started them.

A server is remembered in `run/` by its pid and its start time, so a pid that has been reused is never signalled. The
caller holds the folder's lock.
"""

import json
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from fl_core.base.errors import BadInput, Failed, Unavailable
from fl_core.base.files import write_private
from fl_core.base.retry import attempts
from network.runtime.supervisor import GRACE_S, Program, Supervisor, uninterrupted

_POLL_S = 0.02
PROBLEMS = {problem.exit_status: problem for problem in (Failed, BadInput, Unavailable)}


class Processes(Supervisor):
    """Supervises one folder's processes."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._records = folder / "run"
        self._started: dict[str, subprocess.Popen[bytes]] = {}

    def running(self) -> list[str]:
        return [record.stem for record in sorted(self._records.glob("*.pid")) if self.find(record.stem)]

    def find(self, name: str) -> psutil.Process | None:
        try:
            record = json.loads(self._record(name).read_bytes())
            process = psutil.Process(record["pid"])
            return process if _is_alive(process) and _started_as(process, record) else None
        except (FileNotFoundError, ValueError, KeyError, TypeError, psutil.Error):
            return None

    def version(self, name: str) -> str | None:
        return json.loads(self._record(name).read_bytes()).get("version", "") if self.find(name) else None

    def _launch(self, program: Program) -> None:
        with self.log(program.name).open("ab") as log:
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
            "version": program.version,
        }
        write_private(self._record(program.name), json.dumps(record).encode())

    @uninterrupted()
    def stop(self, names: Iterable[str]) -> None:
        names = list(names)
        _end([process for name in names if (process := self.find(name))])
        for name in names:
            if child := self._started.pop(name, None):
                child.kill()  # in case its record could not be written
                child.wait()
            self._record(name).unlink(missing_ok=True)

    def exit_status(self, name: str) -> int | None:
        """Returns a server's exit status; None while it runs, or if another command started it."""
        return self._started[name].poll() if name in self._started else None

    def pass_on_error(self, name: str) -> None:
        """Raises the error with which one of our own programs ended."""
        _, reported, message = f"\n{self.output(name)}".rpartition("\nerror: ")
        status = self.exit_status(name)
        if reported and status in PROBLEMS:
            raise PROBLEMS[status](message.strip())
        self.check([name])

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
        for _ in attempts(GRACE_S, pause=_POLL_S):
            processes = [each for each in processes if _is_alive(each)]
            if not processes:
                return
    raise Unavailable(f"process {processes[0].pid} does not end, even when killed; check its disk")
