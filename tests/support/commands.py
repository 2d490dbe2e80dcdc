"""A federation run as its users run it: by the installed commands, as separate processes."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from fedwitness.lab.data import sample
from fedwitness.lab.data.split import split

BIN = Path(sys.executable).parent
PATIENCE_SECONDS = 240
# Tests poll these while servers restart.
_STATUS_WHILE_HELD_UP = [(command, ("status",), 0, 3) for command in ("fl-gateway", "fl-org")]


def run(folder, command, *words, status=0, launcher=(), env=None, answer=""):
    """Its output. A status of None accepts any."""
    done = subprocess.run(
        [*launcher, BIN / command, *map(str, words)],
        cwd=folder,
        env=env,
        input=answer,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    said = done.stdout + done.stderr
    assert "Traceback" not in said, said
    held_up = (command, words[:1], status, done.returncode) in _STATUS_WHILE_HELD_UP
    assert held_up or status in (None, done.returncode), f"{command} {words} gave {done.returncode}:\n{said}"
    return done.stdout if "--json" in words else said


def wait_until(condition, explain=lambda: ""):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.1)
    return found


class Federation:
    def __init__(self, folder, ledger):
        self.folder, self.ledger, self.processes = folder, ledger, {}

    def run(self, command, *words, status=0):
        return run(self.folder, command, *words, status=status)

    def json(self, command, *words, status=0):
        return json.loads(self.run(command, *words, "--json", status=status))

    def spawn(self, name, command, *words):
        with (self.folder / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                [BIN / command, *map(str, words)], cwd=self.folder, stdout=log, stderr=log
            )

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def wait_for(self, name, text, times=1):
        def said():
            ended = self.processes[name].poll() is not None
            found = self.log(name).count(text) >= times
            assert found or not ended, self.log(name)
            return found

        wait_until(said, lambda: self.log(name))

    def stop(self, name):
        process = self.processes.pop(name)
        process.terminate()
        return process.wait(30)

    def up(self):
        if self.ledger == "fabric":
            return self.run("fabric-up")
        (self.folder / "gateway.log").unlink(missing_ok=True)
        self.spawn("gateway", "fl-gateway", "serve", "--embedded")
        return self.wait_for("gateway", "Serving")

    def down(self):
        for name in list(self.processes):
            self.stop(name)
        if self.ledger == "fabric":
            self.run("fabric-down", status=None)

    def join(self, name, *words):
        self.run("fl-gateway", "invite", "-o", f"{name}.invite")
        self.spawn(name, "fl-node", "start", "--dir", name, "--invite", f"{name}.invite", *words)

    def join_sample(self, sites):
        for data in split(sample.FOLDER, self.folder / "data", sites, dirichlet=None, seed=1):
            self.join(data.name, "--data", data)


@contextmanager
def federation(folder, ledger, settings):
    """`ledger` is "fabric" or "embedded", and `settings` the text of federation.yaml."""
    (folder / "federation.yaml").write_text(settings)
    running = Federation(folder, ledger)
    try:
        running.up()
        yield running
    finally:
        running.down()
