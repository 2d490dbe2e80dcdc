"""How a simulation runs and stops. Its workers do the training, pass errors on, and never outlive the command."""

import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from support.simulated import simulated, sites

from chaincode.federation_yaml import Settings
from fedwitness.lab.simulation.federation import Simulation
from fedwitness.lab.simulation.workers import Workers
from fl_core.base.errors import BadInput
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated.node_pb2 import Credentials
from fl_nodes.journal import NodeFolder
from fl_nodes.training.learner import Learner

FL_LAB = Path(sys.executable).with_name("fl-lab")
FAILS_IN_TRAINING = """
import torch
class Model(torch.nn.Linear):
    def forward(self, inputs):
        if self.training:
            raise ValueError("no good")
        return super().forward(inputs.flatten(1))
def build():
    return Model(784, 10)
"""


class Counting(Learner):
    turns = 0

    def train(self, base):
        self.turns += 1
        return super().train(base)


def test_without_workers_a_simulation_starts_no_process(tmp_path):
    before = psutil.Process().children()
    with simulated(tmp_path, size=32, rounds=1) as run:
        run.run()
        assert psutil.Process().children() == before


def test_a_simulated_site_is_refused_what_the_service_would_refuse_it(tmp_path):
    with simulated(tmp_path, size=32, rounds=1) as run:
        run.run()
        run.leave(0, now=True)
        run.run()
        left, staying = (node.member for node in run.nodes[:2])
        assert staying.link.download(run.state.model, 1 << 30) == run.gateway.store.read(run.state.model)
        with pytest.raises(Refused, match="has left"):
            left.link.download(run.state.model, 1 << 30)
        with pytest.raises(Refused, match="its own name"):
            left.link.read(staying.ask())


def test_a_simulation_that_was_stopped_as_its_sites_enrolled_carries_on(tmp_path, monkeypatch):
    keep = NodeFolder.keep

    def stop_at_credentials(folder, message):
        if isinstance(message, Credentials):
            raise KeyboardInterrupt
        keep(folder, message)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(NodeFolder, "keep", stop_at_credentials)
        Simulation(tmp_path, Settings(rounds=1), sites(3, 32))
    with simulated(tmp_path, size=32, rounds=1) as run:
        run.run()
        assert (run.state.head.enrolled, run.state.rounds[1].used) == (3, 3)


def test_workers_train_every_site_but_one_whose_learner_was_replaced(tmp_path):
    shares = sites(3, 300)
    with (
        closing(Workers(2, shares[0])) as workers,
        closing(Simulation(tmp_path, Settings(rounds=2), shares, seed=0, workers=workers)) as run,
    ):
        run.learners[1] = own = Counting(run.loaded_model, shares[1])
        batches = []
        run.loaded_model.module.register_forward_hook(lambda _, inputs, __: batches.append(len(inputs[0])))
        run.run()
        assert (own.turns, sum(batches)) == (2, 2 * 300)
        assert [run.state.rounds[number].used for number in (1, 2)] == [3, 3]
        accuracy = workers.score(run.loaded_model, run.gateway.store.read(run.state.model)).result()
        assert accuracy == pytest.approx(run.accuracy(shares[0]), abs=0.01) and accuracy > 0.4


def test_a_fault_in_the_model_is_reported_from_a_worker(tmp_path):
    (tmp_path / "mine.py").write_text(FAILS_IN_TRAINING)
    settings = Settings(model=f"{tmp_path}/mine.py:build")
    with (
        closing(Workers(2, None)) as workers,
        closing(Simulation(tmp_path / "federation", settings, sites(3, 32), workers=workers)) as run,
        pytest.raises(BadInput, match=r"mine\.py, line 6: ValueError: no good"),
    ):
        run.run()


@pytest.mark.parametrize(
    ("stop", "status"),
    [
        pytest.param(lambda command: os.killpg(command.pid, signal.SIGINT), 1, id="Ctrl-C"),
        pytest.param(lambda command: command.kill(), -signal.SIGKILL, id="kill"),
        pytest.param(lambda command: command.children()[0].kill(), 3, id="a worker dies"),
    ],
)
def test_no_worker_outlives_the_command(tmp_path, stop, status):
    (tmp_path / "federation.yaml").write_text("rounds: 1000\n")
    words = [FL_LAB, "simulate", "--workers", "2", "--limit", "64"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen(words, cwd=tmp_path, start_new_session=True, **pipes) as command:
        assert "model of round 1" in command.stdout.readline()
        assert len(command.children()) >= 2
        stop(command)
        _, errors = command.communicate(timeout=60)  # the pipes stay open for as long as any worker lives
    assert command.returncode == status and "Traceback" not in errors
