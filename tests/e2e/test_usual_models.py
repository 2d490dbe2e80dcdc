"""Models that have broken other federated systems, each through real nodes, the gateway and the contract."""

from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

from chaincode.federation_yaml import Settings
from fedwitness.lab.simulation.federation import Simulation
from fl_core.base.errors import BadInput
from fl_nodes.data import Examples
from fl_nodes.ml import models
from fl_nodes.ml.loaded_model import LoadedModel

CODE = """
import torch
from torch import nn

def normed():
    return nn.Sequential(nn.BatchNorm2d(1), nn.Flatten(), nn.Linear(4, 2), nn.BatchNorm1d(2))

def bfloat16():
    return normed().bfloat16()

def float16():
    return normed().half()

def frozen():
    return nn.Sequential(nn.Flatten(), nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 2))

class Tied(nn.Module):
    def __init__(self, order=("embedding", "head"), tie=True):
        super().__init__()
        layers = {"embedding": nn.Embedding(2, 3), "head": nn.Linear(3, 2, bias=False)}
        for name in order:
            self.add_module(name, layers[name])
        if tie:
            self.head.weight = self.embedding.weight

    def forward(self, inputs):
        return self.head(self.embedding((inputs.flatten(1) > 0.5).long()).mean(1))

def reordered():
    return Tied(("head", "embedding"))

def untied():
    return Tied(tie=False)
"""


def site(seed, spread=1.0):
    """Two batches, the last of one example."""
    labels = torch.arange(33) % 2
    noise = torch.randn(33, 1, 2, 2, generator=torch.Generator().manual_seed(seed))
    return Examples(spread * (labels.view(-1, 1, 1, 1) + 0.2 * noise), labels)


@contextmanager
def simulated(folder, function, sites=None, **settings):
    (folder / "cases.py").write_text(CODE)
    given = {"model": f"{folder}/cases.py:{function}", "input_shape": [1, 2, 2], "classes": 2, "rounds": 2}
    sites = sites or [site(seed) for seed in range(3)]
    with closing(Simulation(folder / "federation", Settings(**given | settings), sites, seed=0)) as simulation:
        yield simulation


def published(simulation):
    return safetensors.torch.load(simulation.gateway.store.read(simulation.state.model))


def outcomes(simulation):
    return [node.member.folder.last_turn().outcome for node in simulation.nodes]


@pytest.mark.parametrize("unlearning", ["retrain", "scale", "subtract"])
def test_batchnorm_survives_a_last_batch_of_one_and_every_kind_of_unlearning(tmp_path, unlearning):
    # Taking the leaver's update from the model would take its running_var far below zero.
    sites = [site(0, spread=30), site(1, spread=0.01), site(2, spread=0.01)]
    with simulated(tmp_path, "normed", sites, unlearning=unlearning) as simulation:
        simulation.run()
        assert published(simulation)["0.num_batches_tracked"] == 2
        before = simulation.state.model
        simulation.leave(0, now=True)
        simulation.run()
        model = published(simulation)
        assert simulation.state.model != before
        assert (model["0.num_batches_tracked"].shape, model["0.num_batches_tracked"].dtype) == ((), torch.int64)
        assert model["0.running_var"] >= 0
        simulation.loaded_model.load(simulation.gateway.store.read(simulation.state.model))
        assert np.isfinite(simulation.loaded_model.logits(site(3).inputs.numpy())).all()


@pytest.mark.parametrize("name", ["bfloat16", "float16"])
def test_a_narrow_model_trains_and_keeps_its_type(tmp_path, name):
    with simulated(tmp_path, name, epochs=10) as simulation:
        simulation.run()
        assert published(simulation)["2.weight"].dtype == getattr(torch, name)
        assert simulation.accuracy(site(9)) > 0.9


def test_updates_with_nan_or_no_examples_are_left_out_and_their_nodes_are_told(tmp_path):
    sites = [site(0, spread=float("nan")), site(1), site(2), site(3)]
    with simulated(tmp_path, "normed", sites, min_participants=4) as simulation:
        honest = simulation.learners[1].train
        simulation.learners[1].train = lambda base: replace(honest(base), examples=0)
        simulation.run()
        assert outcomes(simulation) == [
            "not included: it holds NaN or infinity",
            "not included: it claimed no examples",
            *["included, proof verified"] * 2,
        ]
        assert len(simulation.state.rounds[2].left_out) == 2
        assert all(tensor.isfinite().all() for tensor in published(simulation).values())


def test_a_frozen_layer_stays_as_it_was(tmp_path):
    with simulated(tmp_path, "frozen") as simulation:
        before = published(simulation)
        simulation.run()
        moved = {name for name, after in published(simulation).items() if not torch.equal(after, before[name])}
        assert moved == {"2.weight", "2.bias"}


def test_tied_weights_in_any_order_train_and_load_still_tied(tmp_path):
    with simulated(tmp_path, "Tied") as simulation:
        definition, before = simulation.gateway.definition, published(simulation)
        simulation.learners[0].loaded_model = LoadedModel(definition, "cpu", f"{tmp_path}/cases.py:reordered")
        simulation.run()
        exported = published(simulation)
        assert outcomes(simulation) == ["included, proof verified"] * 3
    mine = models.build_own(f"{tmp_path}/cases.py:Tied", [1, 2, 2], 2)
    mine.load_state_dict(exported)
    assert mine.head.weight is mine.embedding.weight
    assert torch.equal(exported["head.weight"], exported["embedding.weight"])
    assert not torch.equal(mine.head.weight, before["head.weight"])
    with pytest.raises(BadInput, match=r"head\.weight is .* here but .* tied to embedding\.weight"):
        LoadedModel(definition, "cpu", f"{tmp_path}/cases.py:untied")


def test_the_operators_code_may_move_but_not_change_or_vanish(tmp_path):
    with simulated(tmp_path, "normed"):
        pass
    (moved := tmp_path / "moved.py").write_text(CODE)
    (tmp_path / "cases.py").unlink()

    def restart(function):
        settings = function and Settings(model=f"{moved}:{function}", input_shape=[1, 2, 2], classes=2, rounds=2)
        Simulation(tmp_path / "federation", settings, []).close()

    for function, cause in ((None, "no longer at"), ("frozen", "does not have the federation's tensors")):
        with pytest.raises(BadInput, match=cause):
            restart(function)
    restart("normed")
    restart(None)
