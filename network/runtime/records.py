"""Remembers a folder's processes in `run/`, by pid and start time, so that a reused pid is never signalled."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from fl_core.base.errors import Unavailable
from fl_core.base.files import write_private
from fl_core.base.retry import attempts

GRACE_S = 8  # between asking a server to stop and killing it
POLL_S = 0.02


def remember(file: Path, pid: int, last_argument: str, version: str) -> None:
    started = psutil.Process(pid).create_time()
    record = {
        "pid": pid,
        "started": started,
        "after_boot": started - psutil.boot_time(),
        "last_argument": last_argument,
        "version": version,
    }
    write_private(file, json.dumps(record).encode())


def recall(file: Path) -> tuple[psutil.Process, str] | None:
    """Returns the process that a record names and its version, if it is still running."""
    try:
        record = json.loads(file.read_bytes())
        process = psutil.Process(record["pid"])
        return (process, record.get("version", "")) if is_alive(process) and _started_as(process, record) else None
    except (FileNotFoundError, ValueError, KeyError, TypeError, psutil.Error):
        return None


def is_alive(process: psutil.Process) -> bool:
    try:
        # The first thread of a dying process is a zombie while the others still hold its ports and locks.
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False


def end(processes: list[psutil.Process], *, politely: bool = True) -> None:
    """Ends processes, and returns once they are gone."""
    for send in [psutil.Process.terminate, psutil.Process.kill] if politely else [psutil.Process.kill]:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                send(process)
        for _ in attempts(GRACE_S, pause=POLL_S):
            processes = [each for each in processes if is_alive(each)]
            if not processes:
                return
    raise Unavailable(f"process {processes[0].pid} does not end, even when killed; check its disk")


def _started_as(process: psutil.Process, record: Mapping[str, float]) -> bool:
    started = process.create_time()
    if started == record["started"]:
        return True
    # Linux counts from the boot, so there a start time moves whenever the clock is set.
    same_tick = abs(started - psutil.boot_time() - record["after_boot"]) < 0.005
    return same_tick and process.cmdline()[-1:] == [str(record["last_argument"])]
