"""One federation on real Fabric, from its first round to a leaver's verdict, while a plan of faults strikes it.

Nobody types a command after a fault. A site's program is started again after a kill or an exit status of 3, as its
service manager would. Anything else that ends a process fails the episode.
"""

import os
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Client, Listener
from pathlib import Path
from unittest.mock import patch

import numpy as np
from support import fabric, mishaps
from support.commands import Federation, wait_until
from support.fault_plan import LONG_SECONDS, SERVERS, STAGES

from fl_core.ledger.consortium.folder import Consortium
from fl_core.messages import armour
from gateway.federation.folder import Home
from gateway.federation.invites.sites import make_invites
from network import lifecycle
from network.runtime.processes import Processes

GATEWAY = (sys.executable, "-P", str(Path(__file__).with_name("pausing_gateway.py")), "serve")
# With no quorum and no deadline in reach, a single update that goes astray stalls the episode.
SETTINGS = "input_shape: [1, 12, 12]\nclasses: 5\nrounds: 3\nmarking_rounds: 3\nalpha: 0.000001\nround_seconds: 9999\n"
LEAVER, STAYER = SITES = ("leaver", "stayer")
STALL_SECONDS = 300


class Episode(Federation):
    def __init__(self, folder, plan):
        super().__init__(folder, "fabric")
        self.state = folder / "federation"
        self._servers = Processes(self.state)
        self.due = {stage: list(faults) for stage, faults in plan.items()}
        self.struck, self.skipped, self.unavailable = [], [], set()
        self.named = []  # each long fault, with what the status should have said and what it did
        self._rounds_are, self._commands = "training", {}
        self._mender = ThreadPoolExecutor(1)
        self._mending = self._mender.submit(int)
        self._down = set()
        self._progress = time.monotonic()

    def play(self):
        for site in SITES:
            self._keep(site, "fl-node", "start", "--dir", site, "--invite", f"{site}.invite", "--data", f"{site}.npz")
        self._until(lambda: all("training has finished" in self.log(site) for site in SITES))
        self._rounds_are = "marking"
        self._keep("leave", "fl-node", "leave", "--dir", LEAVER, "--yes")
        self._until(lambda: "leave" not in self._commands and self._rounds_are == "over")
        self._keep("test", "fl-node", "verify-unlearning", "--dir", LEAVER)
        self._until(lambda: self._commands.keys() == {STAYER} and self._mending.done())
        self._mending.result()
        assert not any(self.due.values()), f"these never struck: {self.due}"

    def _keep(self, name, *words):
        self._commands[name] = words
        self.spawn(name, *words)

    def _until(self, is_so):
        while not is_so():
            mending = self._mending
            if mending.done():
                mending.result()
            for name in self._commands.keys() - self._down:
                status = self.processes[name].poll()
                assert status in (None, 0, 3, -signal.SIGKILL), f"{name} gave {status}:\n{self.log(name)}"
                if status == 0:
                    del self._commands[name]
                elif status is not None and name not in self._down:
                    self.spawn(name, *self._commands[name])
            assert time.monotonic() - self._progress < STALL_SECONDS, f"stalled: {Home(self.state).last_status()}"
            time.sleep(0.2)

    def answer(self, listener):
        """The gateway asks at each moment of a transaction."""
        while True:
            with listener.accept() as gateway:
                try:
                    if not (asked := gateway.recv()):
                        return
                    gateway.send(self._reach(*asked))
                except (OSError, EOFError):  # it has been killed
                    pass

    def _reach(self, step, moment):
        if moment == "committed":
            self._progress = time.monotonic()
        if step in ("unlearn", "declare_done"):
            self._rounds_are = "retraining" if step == "unlearn" else "over"
        stage = next((name for name, steps in STAGES.items() if steps == (step,)), self._rounds_are)
        due = self.due.get(stage)
        if not due or (due[0].step, due[0].moment) != (step, moment):
            return "go on"
        asker = self._servers.find("gateway")
        # Waits for the last fault to be mended, which may have been the asker's death.
        if self._mending.exception() or not asker or asker != self._servers.find("gateway"):
            return "go on"
        fault, struck = due.pop(0), threading.Event()
        if fault.kind in self.unavailable:
            self.skipped.append(fault)
            return "go on"
        self._mending = self._mender.submit(self._strike, fault, struck)
        if not fault.delay:
            struck.wait(30)
        return "lose the notice" if fault.kind == "lost notice" else "go on"

    def _strike(self, fault, struck):
        time.sleep(fault.delay)
        print(time.strftime("%H:%M:%S"), fault, flush=True)
        with self._broken(fault) as cause:
            self.struck.append(fault)
            struck.set()
            if cause and fault.seconds > 3:  # these are drawn out, to see what the status says
                for _ in range(LONG_SECONDS):
                    if fault.kind == "full disk":  # an erasure's deletion makes room
                        mishaps.fill(self.state / "store")
                    time.sleep(1)
                self.named.append((fault, cause, Home(self.state).last_status()["trouble"]))
            else:
                time.sleep(fault.seconds)

    @contextmanager
    def _broken(self, fault):
        """Yields the words by which the status must name the fault, if it lasts until it is mended."""
        if fault.kind in (*SERVERS, "two at once"):
            names = fault.victims if fault.kind == "two at once" else [fault.kind]
            killed = [self._servers.find(name) for name in names]
            for process in killed:
                process.kill()
            yield
            wait_until(lambda: all(self._servers.find(name) not in (None, *killed) for name in SERVERS))
        elif fault.kind == "hung":
            server, organisation = fault.victims[0].split("-")
            process = self._servers.find(fault.victims[0])
            process.suspend()
            try:
                yield f"{organisation}'s {server}"
            finally:
                process.resume()
        elif fault.kind == "node":
            leavers = {LEAVER, "leave", "test"}.intersection(self._commands)
            self._down = leavers if fault.stage in ("marking", "filing", "test") else {STAYER}
            for name in self._down:
                self.processes[name].kill()
            yield
            self._down = set()
        elif fault.kind == "full disk":
            ballast = mishaps.fill(self.state / "store")
            yield "disk is full"
            ballast.unlink()
        elif fault.kind in ("cut connections", "silent connections"):
            nodes = [each.pid for each in list(self.processes.values()) if each.returncode is None]
            assert mishaps.cut_connections(
                [*fabric.pids(self.state).values(), *nodes], silently=fault.kind != "cut connections"
            )
            yield
        else:
            yield


@contextmanager
def episode(folder, plan):
    running = Episode(folder, plan)
    with ExitStack() as stack:
        address = stack.enter_context(tempfile.TemporaryDirectory()) + "/suite"  # a socket's path must be short
        stack.enter_context(patch.dict(os.environ, FAULT_SOCKET=address))
        threading.Thread(target=running.answer, args=[stack.enter_context(Listener(address))], daemon=True).start()
        stack.callback(lambda: Client(address).send(None))
        with lifecycle.fabric_up(running.state):
            if not stack.enter_context(mishaps.small_disk(running.state / "store")):
                running.unavailable.add("full disk")
        stack.callback(running.down)
        stack.callback(running._mender.shutdown)
        stack.callback(running.due.clear)
        if not mishaps.can_cut():
            running.unavailable.update(["cut connections", "silent connections"])
        (folder / "federation.yaml").write_text(f"{SETTINGS}min_participants: {len(SITES)}\n")
        lifecycle.up(running.state, gateway=GATEWAY, config=folder / "federation.yaml")
        _equip_sites(folder, make_invites(Consortium.load(running.state), len(SITES), 1))
        yield running


def _equip_sites(folder, invites):
    chance = np.random.default_rng(0)
    shapes, labels = chance.random((5, 12, 12)), np.arange(200) % 5
    for site, invite in zip(SITES, invites, strict=True):
        armour.save(folder / f"{site}.invite", invite)
        images = 0.7 * shapes[labels] + 0.3 * chance.random((len(labels), 12, 12))
        np.savez(folder / f"{site}.npz", x=(255 * images).astype(np.uint8), y=labels)
