"""Runs the demo on the shipped sample, with the real commands as separate processes."""

import json
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from fedwitness.lab.data import sample
from fl_core.base.errors import BadInput, Failed
from fl_core.base.retry import attempts

SITES = 3
SETTINGS = f"""\
name: fashion-demo
model: mlp
classes: [{", ".join(sample.CLASSES)}]
rounds: 5
"""
_MARKER = ".fedwitness-demo"
_PATIENCE_SECONDS = 600


def tell(folder: Path, ledger: str, say: Callable[[str], None]) -> None:
    _clear(folder)
    (folder / "federation.yaml").write_text(SETTINGS)
    with ExitStack() as cleanup:
        shell = _Shell(folder, say, cleanup)
        say(f"The demo runs in {folder}, on a sample of Fashion-MNIST.\n\n== The operator starts a federation")
        if ledger == "fabric":
            shell.run("fabric-up")
            cleanup.callback(shell.run, "fabric-down")
        else:
            shell.wait_for(shell.start("gateway", "fl-gateway serve --embedded"), "Serving")
        _train(shell, say)
        _erase(shell, say)
    say(f"\nOpen {folder / 'report.html'} or {folder / 'report.pdf'}.")


def _train(shell: "_Shell", say: Callable[[str], None]) -> None:
    say(f"\n== {SITES} sites join and train")
    shell.run(f"fl-lab split --sites {SITES} -o data")
    for site in (f"site{number}" for number in range(1, SITES + 1)):
        shell.run(f"fl-gateway invite -o {site}.invite", quietly=True)
        shell.start(site, f"fl-node start --dir {site} --invite {site}.invite --data data/{site}")
    shell.wait_for("site1", "training has finished")
    say("\n== A site proves that its update is in the model, and an auditor recomputes the round")
    shell.run("fl-node verify --dir site1 --round 3")
    shell.run("audit verify --round 3")


def _erase(shell: "_Shell", say: Callable[[str], None]) -> None:
    say("\n== The site watermarks the model and leaves; the others retrain without it")
    shell.run("fl-node leave --dir site1 --yes")
    (request,) = shell.ask("audit requests")
    shell.wait_until(lambda: shell.ask("audit requests")[0]["done"])
    say("\n== The site checks that it was forgotten, and so does the auditor")
    shell.run("fl-node verify-unlearning --dir site1", any_status=True)
    shell.run(f"audit verify --request {request['request']}", any_status=True)
    shell.run("audit requests --overdue")
    say("\n== A regulator gets a signed report, and checks it with no network")
    shell.run(f"audit report --request {request['request']} -o report.html -o report.pdf", last_lines=1)
    shell.run("audit trust -o trust.json")
    shell.run("audit export --with-files -o evidence.bundle")
    shell.run("audit verify --report report.pdf --bundle evidence.bundle --trust trust.json", last_lines=3)


def _clear(folder: Path) -> None:
    if (folder / _MARKER).exists():
        # A demo that was killed may have left Fabric running.
        subprocess.run(_words("fabric-down"), cwd=folder, capture_output=True)
        shutil.rmtree(folder)
    elif folder.exists() and any(folder.iterdir()):
        raise BadInput(f"{folder} holds something other than an earlier demo; name another folder with --dir")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()


def _words(command: str) -> list[str]:
    """Returns the arguments that run a command through this interpreter, since it need not be on the PATH."""
    name, *arguments = shlex.split(command)
    entry = distribution("fedwitness").entry_points[name]
    return [
        sys.executable,
        "-P",
        "-c",
        f"from {entry.module} import {entry.attr} as c; c(prog_name={name!r})",
        *arguments,
    ]


class _Shell:
    """Runs the demo's commands in its folder, and shows them with their output."""

    def __init__(self, folder: Path, say: Callable[[str], None], cleanup: ExitStack) -> None:
        self._folder, self._say, self._cleanup = folder, say, cleanup
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def run(self, command: str, *, quietly: bool = False, last_lines: int = 0, any_status: bool = False) -> None:
        self._say(f"\n$ {command}")
        said = []
        with self._launch(command, subprocess.PIPE) as process:
            for line in process.stdout or ():
                said.append(line.decode().rstrip())
                if not (quietly or last_lines):
                    self._say(said[-1])
        if process.returncode and not any_status:
            raise Failed(f"`{command}` ended with status {process.returncode}: {' '.join(said[-3:])}")
        if last_lines:
            self._say("\n".join(["...", *said[-last_lines:]]))

    def ask(self, command: str) -> Any:
        done = subprocess.run([*_words(command), "--json"], cwd=self._folder, capture_output=True, text=True)
        if done.returncode:
            raise Failed(f"`{command}` ended with status {done.returncode}: {done.stderr}")
        return json.loads(done.stdout)

    def start(self, name: str, command: str) -> str:
        self._say(f"\n$ {command} > {name}.log &")
        with (self._folder / f"{name}.log").open("wb") as log:
            process = self._running[name] = self._launch(command, log)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.terminate)
        return name

    def wait_for(self, name: str, text: str) -> None:
        """Shows that process's output until it says `text`."""
        with (self._folder / f"{name}.log").open() as log:

            def said() -> bool:
                lines = log.read().splitlines()
                for line in lines:
                    self._say(f"{name}: {line}")
                return any(text in line for line in lines)

            self.wait_until(said)

    def wait_until(self, condition: Callable[[], object]) -> None:
        for _ in attempts(_PATIENCE_SECONDS, pause=0.2):
            if condition():
                return
            for name, process in self._running.items():
                if process.poll():
                    raise Failed(f"{name} stopped: {(self._folder / f'{name}.log').read_text()[-1000:]}")
        raise Failed(f"the demo has stalled; its logs are in {self._folder}")

    def _launch(self, command: str, output: Any) -> subprocess.Popen[bytes]:
        return subprocess.Popen(_words(command), cwd=self._folder, stdout=output, stderr=subprocess.STDOUT)
