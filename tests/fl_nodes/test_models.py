import ml_dtypes
import numpy as np
import pytest
import torch
from torch import nn

from fl_core.base.errors import BadInput
from fl_nodes.data import Examples
from fl_nodes.ml.models import build, layout_of, load_weights, weights_of
from fl_nodes.ml.recipe import Recipe
from fl_nodes.ml.training_loop import train


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(5, 3)
        self.head = nn.Linear(3, 5, bias=False)
        self.head.weight = self.embedding.weight


@pytest.mark.parametrize(("name", "parameters"), [("mlp", 101_770), ("lenet5", 61_706)])
def test_built_in_models_have_their_published_sizes(name, parameters):
    module = build(name, (1, 28, 28), 10)
    assert sum(array.size for array in weights_of(module).values()) == parameters


@pytest.mark.parametrize("name", ["mlp", "lenet5"])
@pytest.mark.parametrize("shape", [(1, 12, 12), (3, 33, 47)])
def test_built_in_models_take_other_shapes(name, shape):
    assert build(name, shape, 2)(torch.zeros(4, *shape)).shape == (4, 2)


def test_the_seed_fixes_the_weights():
    first, again, other = (weights_of(build("lenet5", (1, 28, 28), 10, seed)) for seed in (1, 1, 2))
    assert all(np.array_equal(first[name], again[name]) for name in first)
    assert not np.array_equal(first["head.weight"], other["head.weight"])


def test_unknown_model_and_unfit_shape_are_explained():
    with pytest.raises(BadInput, match="mlp, lenet5"):
        build("resnet", (1, 28, 28), 10)
    with pytest.raises(BadInput, match="input_shape"):
        build("lenet5", (30,), 10)


def test_batchnorm_keeps_its_counter_and_its_roles():
    module = nn.BatchNorm2d(1)
    module(torch.rand(2, 1, 3, 3))
    assert [(spec.name, spec.dtype, spec.shape, spec.role) for spec in layout_of(module)] == [
        ("bias", "F32", (1,), "parameter"),
        ("num_batches_tracked", "I64", (), "buffer"),
        ("running_mean", "F32", (1,), "buffer"),
        ("running_var", "F32", (1,), "variance"),
        ("weight", "F32", (1,), "parameter"),
    ]
    other = nn.BatchNorm2d(1)
    load_weights(other, weights_of(module))
    counter = weights_of(other)["num_batches_tracked"]
    assert (counter.shape, counter.dtype, counter) == ((), np.int64, 1)


@pytest.mark.parametrize(("dtype", "expected"), [(torch.bfloat16, ml_dtypes.bfloat16), (torch.float16, np.float16)])
def test_narrow_floats_keep_their_type_and_value(dtype, expected):
    module, other = nn.Linear(4, 2).to(dtype), nn.Linear(4, 2).to(dtype)
    weights = weights_of(module)
    load_weights(other, weights)
    assert weights["weight"].dtype == expected
    assert other.weight.dtype == dtype and torch.equal(other.weight, module.weight)


def test_tied_weights_stay_tied():
    module, other = Tied(), Tied()
    load_weights(other, weights_of(module))
    assert other.head.weight is other.embedding.weight
    assert torch.equal(other.head.weight, module.head.weight)
    assert [spec.role for spec in layout_of(module)] == ["parameter", "parameter"]


@pytest.mark.filterwarnings("error")
def test_weights_are_copies_and_may_be_read_only():
    module = nn.Linear(2, 2)
    weights = weights_of(module)
    weights["bias"][:] = 7
    assert module.bias[0] != 7
    weights["bias"].flags.writeable = False
    load_weights(module, weights)
    assert module.bias[0] == 7


@pytest.mark.parametrize(
    ("others", "named"),
    [({}, "weight"), ({"weight": np.zeros((2, 1))}, "weight"), ({"extra": np.zeros(1)}, "extra")],
)
def test_a_mismatch_names_the_tensor_and_changes_nothing(others, named):
    module = nn.Linear(2, 2)
    with pytest.raises(BadInput, match=rf"fit this model: .*\b{named}\b"):
        load_weights(module, {"bias": np.full(2, 7.0), **others})
    assert module.bias[0] != 7


@pytest.mark.parametrize("name", ["mobilenet_v2", "resnet18", "resnet34", "vgg13"])
def test_large_images_get_torchvisions_own_tensors(name):
    from torchvision.models import get_model

    with torch.device("meta"):
        ours, theirs = build(name, (3, 224, 224), 10), get_model(name.replace("13", "13_bn"), num_classes=10)
    assert layout_of(ours) == layout_of(theirs)


@pytest.mark.parametrize("name", ["lstm", "mobilenet_v2", "resnet18", "resnet34", "vgg13"])
def test_deep_models_train_on_small_grey_inputs_with_a_last_batch_of_one(name):
    module = build(name, (1, 9, 12), 3, seed=0)
    before = next(module.parameters()).clone()
    examples = Examples(torch.rand(3, 1, 9, 12), torch.arange(3))
    assert np.isfinite(train(module, examples, Recipe(1, 2, 0.001, 0), seed=0).loss)
    assert not torch.equal(before, next(module.parameters()))
