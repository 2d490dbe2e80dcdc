"""The gateway as a process. It remembers its own settings, and writes a file when it is serving."""

import json
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from network.processes import Processes, Program
from wire.errors import BadInput, Failed, Problem, Unavailable

NAME = "gateway"
GATEWAY = (sys.executable, "-P", "-m", "gateway", "serve")

_TIMEOUT_S = 300  # it reads the ledger, and may build a large model
_POLL_S = 0.02
_PROBLEMS = {problem.exit_status: problem for problem in (Failed, BadInput, Unavailable)}


@dataclass(frozen=True)
class Serving:
    address: str
    name: str  # the federation's
    genesis: str


def start_gateway(
    folder: Path, options: Sequence[str], processes: Processes, command: Sequence[str] = GATEWAY
) -> Serving:
    """One that is running is restarted only for new options, and comes back as it was if it refuses them."""
    if not (options and processes.find(NAME)):
        return _serve(folder, options, processes, command)
    processes.stop([NAME])
    try:
        return _serve(folder, options, processes, command)
    except Problem:
        with suppress(Problem):
            _serve(folder, (), Processes(folder), command)  # not this command's own, so its failure spares it
        raise


def _serve(folder: Path, options: Sequence[str], processes: Processes, command: Sequence[str]) -> Serving:
    ready = folder / "run" / "gateway.json"
    with processes.all_or_nothing():
        if not processes.find(NAME):
            ready.unlink(missing_ok=True)
            processes.start(Program(NAME, [*command, "--dir", folder, *options, "--ready-file", ready]))
        deadline = time.monotonic() + _TIMEOUT_S
        while time.monotonic() < deadline:
            with suppress(FileNotFoundError, ValueError):
                said = json.loads(ready.read_bytes())
                return Serving(said["address"], said["name"], said["genesis"])
            if not processes.find(NAME):
                _pass_on_error(processes)
            time.sleep(_POLL_S)
        raise Unavailable(f"the gateway was not ready after {_TIMEOUT_S} s; its log is {processes.log(NAME)}")


def _pass_on_error(processes: Processes) -> None:
    _, reported, message = f"\n{processes.output(NAME)}".rpartition("\nerror: ")
    status = processes.exit_status(NAME)
    if reported and status in _PROBLEMS:
        raise _PROBLEMS[status](message.strip())
    processes.check([NAME])
