import numpy as np
import pytest
import torch
from torch import nn

from fedwitness.lab.data import sample
from fl_core.base.errors import BadInput
from fl_nodes.data import Examples, load
from fl_nodes.ml.descent import Sgd
from fl_nodes.ml.devices import pick_device
from fl_nodes.ml.models import build, weights_of
from fl_nodes.ml.recipe import Recipe
from fl_nodes.ml.training_loop import evaluate, logits, predict, train

RECIPE = Recipe(epochs=1, batch_size=32, learning_rate=0.03, momentum=0.9)


@pytest.fixture(scope="module")
def examples():
    return load(sample.FOLDER, sample.INPUT_SHAPE, sample.CLASSES).subset(slice(0, 2000))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("lenet5", torch.float32), ("mlp", torch.float32), ("mlp", torch.bfloat16), ("mlp", torch.float16)],
)
def test_a_model_learns_and_keeps_its_type(examples, name, dtype):
    module = build(name, sample.INPUT_SHAPE, 10, seed=0).to(dtype)
    train(module, examples.subset(slice(0, 1500)), RECIPE, seed=0)
    held_out = examples.subset(slice(1500, None))
    inputs, labels = held_out.batch(slice(None))
    accuracy = evaluate(module, held_out).accuracy
    assert accuracy > 0.55 and module.head.weight.dtype == dtype
    assert accuracy == (predict(module, inputs.numpy()) == labels.numpy()).mean()


def test_steps_agree_with_pytorchs_own_sgd():
    ours, theirs = (build("mlp", (4,), 3, seed=0) for _ in range(2))
    inputs = torch.rand(8, 4)
    optimiser, oracle = Sgd(ours, 0.9), torch.optim.SGD(theirs.parameters(), lr=0.1, momentum=0.9)
    for _ in range(3):
        optimiser.step(ours(inputs).square().mean(), 0.1)
        oracle.zero_grad()
        theirs(inputs).square().mean().backward()
        oracle.step()
    assert torch.allclose(ours.hidden.weight, theirs.hidden.weight, atol=1e-6)


def test_the_seed_alone_decides_the_result_even_with_dropout(examples):
    def trained(seed):
        module = nn.Sequential(nn.Dropout(0.5), build("mlp", sample.INPUT_SHAPE, 10, seed=0))
        train(module, examples.subset(range(100)), RECIPE, seed=seed)
        return weights_of(module)["1.head.weight"]

    assert np.array_equal(trained(1), trained(1))
    assert not np.array_equal(trained(1), trained(2))


def test_a_last_batch_of_one_trains_with_batchnorm(examples):
    module = nn.Sequential(nn.Flatten(), nn.Linear(784, 10), nn.BatchNorm1d(10))
    steps = []
    recipe = Recipe(2, 32, 0.03, 0.0)
    metrics = train(module, examples.subset(range(33)), recipe, seed=0, progress=lambda *at: steps.append(at))
    assert np.isfinite(metrics.loss) and steps == [(1, 4), (2, 4), (3, 4), (4, 4)]
    assert module[2].num_batches_tracked == 2


def test_frozen_and_unused_layers_stay_as_they_were(examples):
    module = build("mlp", sample.INPUT_SHAPE, 10, seed=0)
    module.hidden.requires_grad_(False)
    module.unused = nn.Linear(2, 2)
    before = weights_of(module)
    train(module, examples.subset(range(64)), RECIPE, seed=0)
    changed = {name for name, after in weights_of(module).items() if not np.array_equal(after, before[name])}
    assert changed == {"head.weight", "head.bias"}
    with pytest.raises(BadInput, match="frozen"):
        train(module.requires_grad_(False), examples, RECIPE, seed=0)


def test_asking_a_model_does_not_change_it():
    module = nn.BatchNorm1d(3)
    inputs = np.random.default_rng(0).random((300, 3), dtype=np.float32)
    assert np.allclose(logits(module, inputs), inputs, atol=1e-4)
    evaluate(module, Examples(torch.from_numpy(inputs), torch.zeros(300, dtype=torch.int64)))
    assert module.training and module.num_batches_tracked == 0


def test_devices_are_checked():
    assert pick_device("cpu").type == "cpu"
    assert pick_device("auto").type == ("cuda" if torch.cuda.is_available() else "cpu")
    for name, cause in (("cuda:99", "absent"), ("gpu", "not a device"), ("cuda:-1", "not a device")):
        with pytest.raises(BadInput, match=cause):
            pick_device(name)
