"""Rapid retraining and FedEraser through the real node, gateway and contract, with real training."""

import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from support.auditing import audit
from support.simulated import simulated, sites
from support.stage import DAY_MS
from torch import nn

from chaincode.erasure import lineage
from fedwitness.lab.data import sample
from fl_core.base.errors import Unavailable
from fl_core.messages.generated import records_pb2 as pb
from fl_nodes.ml import models, training_loop
from fl_nodes.ml.classifier import Classifying
from fl_nodes.ml.recipe import Recipe
from fl_nodes.training import lbfgs
from gateway.rpc.predictions import Predictions

# At this α an honest retraining is disputed by chance once in a million runs.
RULES = {"rounds": 10, "alpha": 1e-6}
RECIPE = Recipe(epochs=1, batch_size=32, learning_rate=0.03, momentum=0.9)


@pytest.fixture(scope="module")
def requested(tmp_path_factory):
    """Site 0 has marked the model and asked to be erased, and the gateway has yet to act."""
    folder = tmp_path_factory.mktemp("requested")
    with simulated(folder, **RULES) as run:
        run.run()
        run.leave(0)
        run.run(lambda: run.request_of(0) is not None, unlearn=False)
        run.nodes[0].attend()
    return folder


@pytest.fixture
def run(requested, tmp_path, request):
    shutil.copytree(requested, tmp_path / "federation")
    with simulated(tmp_path / "federation", unlearning=request.param, **RULES) as simulation:
        yield simulation


def verdict(run):
    return run.verify_unlearning(0).answer.verdict


@pytest.mark.parametrize(
    ("run", "found", "words"),
    [("rapid_retrain", "FORGOTTEN", "faster method"), ("federaser", "INCONCLUSIVE", "again briefly")],
    indirect=["run"],
)
def test_half_the_rounds_lose_the_mark_and_regain_the_accuracy(run, found, words, tmp_path):
    unseen, old = sites(4)[3], run.state.head
    accuracy, retired = run.accuracy(unseen), [round_.model for round_ in run.state.rounds.all()[1:] if round_.model]
    run.run()
    assert len(lineage.line(run.state, run.state.head.model_round)) - 1 == (old.depth + 1) // 2
    assert run.accuracy(unseen) > accuracy - 0.1
    assert not any(map(run.gateway.store.has, retired))
    assert verdict(run) == found and run.request_of(0).test.finding == pb.REMOVED

    bundle, trust, report = tmp_path / "bundle", tmp_path / "trust", tmp_path / "report.html"
    audit("trust", "-o", trust, "--dir", run.folder)
    audit("export", "--with-files", "-o", bundle, "--dir", run.folder)
    status = 0 if found == "FORGOTTEN" else 3
    assert found in audit("verify", "--all", "--bundle", bundle, "--trust", trust, status=status)
    audit("report", "--request", run.request_of(0).id.hex(), "--dir", run.folder, "-o", report)
    assert words in report.read_text()


@pytest.mark.parametrize("run", ["federaser"], indirect=True)
def test_a_replay_that_still_shows_the_mark_is_followed_by_retraining(run, monkeypatch):
    marked = run.gateway.store.read(run.state.model)
    monkeypatch.setattr(Predictions, "weights", lambda self, model: marked)
    run.run()
    assert verdict(run) == "NOT FORGOTTEN"
    run.run()
    assert verdict(run) == "EXCLUDED BY LINEAGE"
    assert {round_.purpose for round_ in lineage.line(run.state, run.state.head.model_round)[1:]} == {pb.Round.RETRAIN}


@pytest.mark.parametrize("run", ["federaser"], indirect=True)
def test_the_clean_start_of_an_overdue_replay_is_neither_tested_nor_acquitted(run):
    run.run(lambda: run.state.head.round_open and run.state.open_round.purpose == pb.Round.CALIBRATE)
    run.ahead_ms += 32 * DAY_MS
    assert verdict(run) == "NOT FORGOTTEN" and not run.request_of(0).HasField("test")


@pytest.mark.parametrize("run", ["rapid_retrain"], indirect=True)
def test_a_node_refuses_a_snapshot_that_the_ledger_does_not_name(run, monkeypatch):
    marked, download = run.gateway.store.read(run.state.model), run.link.download
    run.run(lambda: run.state.head.round_open and run.state.open_round.snapshots)
    named = run.state.open_round.snapshots[0]
    monkeypatch.setattr(
        run.link, "download", lambda digest, size: marked if digest == named else download(digest, size)
    )
    with pytest.raises(Unavailable, match="snapshot"):
        run.run()


def test_the_two_loops_give_bfgs_from_the_diagonal():
    generator = torch.Generator().manual_seed(0)
    diagonal, curvature = torch.rand(2, 6, generator=generator, dtype=torch.float64) + 0.1
    moves = torch.randn(2, 6, generator=generator, dtype=torch.float64)
    pairs, dense = [(moved, curvature * moved) for moved in moves], torch.diag(diagonal)
    for moved, change in reversed(pairs):
        away = torch.eye(6) - torch.outer(moved, change) / moved.dot(change)
        dense = away @ dense @ away.T + torch.outer(moved, moved) / moved.dot(change)
    gradient = torch.randn(6, generator=generator, dtype=torch.float64)
    torch.testing.assert_close(lbfgs.InverseHessian(diagonal, pairs).times(gradient), dense @ gradient)


def normalised(input_shape, classes):
    return nn.Sequential(nn.Conv2d(1, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(1352, classes))


@pytest.mark.parametrize("name", ["mlp", "lenet5", "lstm", "normalised"])
def test_rapid_rounds_learn_more_than_as_many_ordinary_ones(name, monkeypatch):
    monkeypatch.setitem(models.BUILT_IN, "normalised", normalised)
    module, shares = models.build(name, sample.INPUT_SHAPE, 10, seed=0), sites(4, 128)
    initial = models.weights_of(module)

    def ordinary(module, line, examples, recipe, seed):
        models.load_weights(module, line[0])
        training_loop.train(module, examples, recipe, seed=seed)

    def loss_after(train):
        line = [initial]
        for seed in range(8):
            trained = []
            for examples in shares:
                train(module, line[:3], examples, RECIPE, seed=seed)
                trained.append(models.weights_of(module))
            line.insert(0, {key: np.mean([each[key] for each in trained], axis=0) for key in initial})
        models.load_weights(module, line[0])
        return np.mean([training_loop.evaluate(module, examples).loss for examples in shares])

    assert loss_after(partial(lbfgs.train, rounds=2)) < loss_after(ordinary)


@pytest.mark.parametrize("why", ["its steps overshoot", "the site has its own optimiser"])
def test_a_turn_falls_back_on_ordinary_training_for_the_rounds_that_it_stands_for(why, monkeypatch):
    recipe, task = RECIPE, Classifying()
    if why == "its steps overshoot":
        monkeypatch.setattr(lbfgs.InverseHessian, "steer", lambda _, gradients: [1e4 * each for each in gradients])
    else:
        task = Classifying(own_optimiser=lambda module: torch.optim.SGD(module.parameters(), 0.01))
    examples = sites()[0].subset(slice(0, 64))
    module, twin = (models.build("mlp", sample.INPUT_SHAPE, 10, seed=0) for _ in range(2))
    lbfgs.train(module, [models.weights_of(module)], examples, recipe, rounds=2, seed=0, task=task)
    training_loop.train(twin, examples, replace(recipe, epochs=2), seed=0, task=task)
    torch.testing.assert_close(module.state_dict(), twin.state_dict())
