"""A site's commands with a task of the federation's own: `check`, `start`, `leave --records` and `evaluate`."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import torch
from support.commands import wait_until
from support.gateways import founded
from support.toy_task import Toy, write_site

from fedwitness import BadInput, Settings, Simulation, run_node
from fl_core.config.code_reference import name_for
from fl_core.messages import armour
from fl_core.messages.generated.node_pb2 import Setup
from fl_nodes.client.link import GrpcLink
from fl_nodes.commands import evaluate, leave, preflight
from fl_nodes.journal import NodeFolder
from gateway.federation.invites.sites import make_invites


def checked(folder, monkeypatch, methods, **options):
    monkeypatch.setattr(GrpcLink, "shake_hands", lambda self: None)
    with closing(Simulation(folder / "federation", Settings(task=Toy), [])) as simulation:
        armour.save(folder / "invite", make_invites(simulation.consortium, 1, 1)[0])
    task = name_for(type("Changed", (Toy,), methods))
    setup = Setup(**{"data": str(write_site(folder / "data", [1, 1, 2])), "task": task} | options)
    found = preflight.check(NodeFolder(folder / "node"), folder / "invite", setup)
    return preflight.exit_status(found), preflight.render(found)


def noisy(self):
    model = Toy.model(self)
    model.adapter.register_forward_hook(lambda layer, inputs, outputs: outputs + torch.rand_like(outputs))
    return model


@pytest.mark.parametrize(
    ("methods", "status", "said"),
    [
        ({}, 0, "3 items in"),
        ({}, 0, "watermark    ok"),
        ({"subjects": lambda self, dataset: None}, 0, "no person can be erased"),
        ({"subjects": lambda self, dataset: ["a"]}, 2, "1 subjects for the 3 items"),
        ({"subjects": lambda self, dataset: ["a", float("nan"), "b"]}, 2, "Item 1 of"),
        ({"dataset": lambda self, path, part: iter([])}, 2, "needs a length"),
        ({"dataset": lambda self, path, part: None}, 2, "returned None"),
        ({"loss": lambda self, model, batch: 0.5}, 2, "must return the batch's loss"),
        ({"train": lambda self, model, dataset, round: {"accuracy": 97}}, 2, "from 0 to 1"),
        ({"train": lambda self, model, dataset, round: {"loss": float("nan")}}, 2, "not finite"),
        ({"random_inputs": lambda self, count, generator: None}, 0, "WARNING  the task has no random_inputs"),
        ({"random_inputs": lambda self, count, generator: torch.randint(3000, (count, 4))}, 0, "generator alone"),
        ({"random_inputs": lambda self, count, generator: torch.ones(count, 4).long()}, 0, "the same input"),
        ({"random_inputs": lambda self, count, generator: torch.rand(count, generator=generator)}, 0, "WARNING"),
        ({"model": noisy}, 0, "other outputs for the same inputs"),
    ],
)
def test_check_finds_beforehand_what_would_fail_later(tmp_path, monkeypatch, methods, status, said):
    found, text = checked(tmp_path, monkeypatch, methods)
    assert found == status and said in text, text


@pytest.mark.parametrize(
    ("options", "said"), [({"task": ""}, "--task file.py"), ({"id_column": "id"}, "--id-column is")]
)
def test_options_that_do_not_suit_a_task_are_refused(tmp_path, monkeypatch, options, said):
    found, text = checked(tmp_path, monkeypatch, {}, **options)
    assert found == 2 and said in text, text


def test_workers_read_the_data_in_other_processes(tmp_path, monkeypatch):
    here = os.getpid()

    def collate(self, items):
        assert os.getpid() != here
        return Toy.collate(self, items)

    assert "step         ok" in checked(tmp_path, monkeypatch, {"collate": collate}, workers=1)[1]


def test_real_nodes_fetch_the_config_and_erase_a_subject_by_name(tmp_path):
    seen, said, stop = [], [], threading.Event()

    class Watched(Toy):
        def train(self, model, dataset, round):
            seen.append((round.config["Rate"], len(dataset)))
            return super().train(model, dataset, round)

    settings = {"task": Watched, "config": {"Rate": 0.5}, "rounds": 1, "min_participants": 2}
    with founded(tmp_path / "federation", **settings) as gateway, ThreadPoolExecutor(2) as pool:
        gateway.start(before="import gateway.core.coordinator as c; c.follow_own_model = lambda *_: None")
        try:
            for name, patients in (("a", [5, 5, 0, 1, 2, 3]), ("b", [8, 9])):
                armour.save(tmp_path / f"{name}.invite", gateway.invite())
                data = write_site(write_site(tmp_path / f"{name}-data", patients), [5, 6], "validation")
                options = {"invite": tmp_path / f"{name}.invite", "data": data, "task": Watched}
                pool.submit(run_node, tmp_path / name, **options, stop=stop, say=said.append)
                wait_until(lambda name=name: NodeFolder(tmp_path / name).is_enrolled)
            wait_until(lambda: sum("proof verified" in line for line in said) == 2)
            listing, folder = tmp_path / "erase.txt", NodeFolder(tmp_path / "a")
            listing.write_text("record\n5\n")
            with pytest.raises(BadInput, match="'record' is no record's name"):
                leave.fingerprints_of(folder, listing, said.append)
            listing.write_text("subject\n5\n")
            leave.leave(folder, listing, 0, None, said.append, said.append)
            wait_until(lambda: sum("proof verified" in line for line in said) == 4)
            assert (0.5, 4) in seen and not any("accuracy" in line for line in said)
            assert evaluate.evaluate(folder, Setup()).keys() == {"round", "examples", "loss"}
            assert evaluate.evaluate(folder, Setup())["examples"] == 1
        finally:
            stop.set()
