"""Probes and marking updates, on every kind of input, with small modules and no ledger."""

import numpy as np
import pytest
import safetensors.numpy
import torch
from torch import nn

from chaincode.watermark import coin, hypothesis_test
from fl_core.base.errors import BadInput
from fl_core.tensors import tensor_file
from fl_nodes.data import Examples
from fl_nodes.ml import models, training_loop
from fl_nodes.watermark import CannotMark, Pace, Probes
from fl_nodes.watermark.controlled import make_probes as making
from fl_nodes.watermark.controlled.embed import marking_update
from fl_nodes.watermark.controlled.make_probes import make_probes

RECIPE = training_loop.Recipe(epochs=1, batch_size=32, learning_rate=0.03, momentum=0.9)
PACE = Pace(share=0.25, limit=16)


class Recurrent(nn.Module):
    def __init__(self, coefficients, classes):
        super().__init__()
        self.lstm = nn.LSTM(coefficients, 64, batch_first=True)
        self.head = nn.Linear(64, classes)

    def forward(self, inputs):
        return self.head(self.lstm(inputs)[0].mean(dim=1))


def with_batch_norm(shape, classes):
    features = [nn.Conv2d(shape[0], 8, 3, stride=2), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(6)]
    return nn.Sequential(*features, nn.Flatten(), nn.Linear(288, 64), nn.ReLU(), nn.Linear(64, classes))


def mlp(shape, classes):
    return models.build("mlp", shape, classes, seed=0)


def site(shape, classes, build=mlp, *, count=640, pixels=False):
    """Noisy copies of one prototype for each class, and a module that has learnt them."""
    torch.manual_seed(0)
    labels = torch.arange(count) % classes
    # A few are mislabelled, since a site with nothing left to learn has no ordinary update to size a mark by.
    looks_like = torch.where(torch.rand(count) < 0.1, torch.randint(classes, (count,)), labels)
    inputs = 0.6 * torch.randn(classes, *shape)[looks_like] + torch.randn(count, *shape)
    examples = Examples((64 * inputs).clamp(0, 255).byte() if pixels else inputs, labels)
    module = build(shape, classes)
    training_loop.train(module, examples, RECIPE, seed=0)
    return module, examples


def ordinary_update(module, examples):
    base = models.weights_of(module)
    training_loop.train(module, examples, RECIPE, seed=1)
    update = tensor_file.difference(models.weights_of(module), base, models.layout_of(module))
    models.load_weights(module, base)
    return update


def marks_of(probes):
    return coin.toss(bytes(32), bytes(32), len(probes.labels))


def gap(module, probes):
    counts = hypothesis_test.count(
        training_loop.predict(module, probes.inputs).tolist(), probes.labels.tolist(), marks_of(probes)
    )
    return hypothesis_test.gap(counts, len(probes.labels) // 2)


def references_right(module, probes):
    return (training_loop.predict(module, probes.references) == probes.reference_labels).mean()


def take_marking_turn(module, examples, probes, seed):
    """A round of four, in which the other three send ordinary updates."""
    base, ordinary = models.weights_of(module), ordinary_update(module, examples)
    marked = marking_update(module, examples, probes, marks_of(probes), ordinary, pace=PACE, seed=seed)
    averaged = {name: base[name] + 0.25 * marked[name] + 0.75 * ordinary[name] for name in base}
    models.load_weights(module, {name: np.asarray(averaged[name], base[name].dtype) for name in base})


def length(update):
    return np.sqrt(sum(np.square(tensor, dtype=np.float64).sum() for tensor in update.values()))


@pytest.mark.parametrize(
    ("shape", "classes", "build", "pixels"),
    [
        pytest.param((1, 16, 16), 10, mlp, True, id="grey pixels"),
        pytest.param((3, 21, 15), 5, with_batch_norm, False, id="normalised colour images with BatchNorm"),
        pytest.param((1, 16, 16), 2, mlp, False, id="two classes"),
        pytest.param((10, 12), 8, lambda shape, classes: Recurrent(shape[1], classes), False, id="sound"),
        pytest.param((60,), 6, mlp, False, id="a table"),
    ],
)
def test_mark_takes_within_the_default_turns_and_spares_accuracy(shape, classes, build, pixels):
    module, examples = site(shape, classes, build, pixels=pixels)
    probes = make_probes(module, examples, seed=0)
    accuracy, references = training_loop.evaluate(module, examples).accuracy, references_right(module, probes)
    assert abs(gap(module, probes)) < 0.2
    for turn in range(7):
        take_marking_turn(module, examples, probes, turn)
        if gap(module, probes) >= hypothesis_test.GAP_TAKEN:
            break
    assert gap(module, probes) >= hypothesis_test.GAP_TAKEN
    assert training_loop.evaluate(module, examples).accuracy >= accuracy - 0.02
    assert references_right(module, probes) >= references - hypothesis_test.ACCURACY_SLACK


@pytest.mark.parametrize("limit", [1, 3])
def test_update_keeps_within_the_federations_limit(limit):
    module, examples = site((40,), 4)
    probes, ordinary = make_probes(module, examples, seed=0), ordinary_update(module, examples)
    marked = marking_update(module, examples, probes, marks_of(probes), ordinary, pace=Pace(0.01, limit), seed=0)
    assert length(marked) == pytest.approx(limit * length(ordinary), rel=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_marking_leaves_the_module_the_buffers_and_frozen_layers_alone(dtype):
    module, examples = site((3, 9, 9), 3, with_batch_norm, count=96)
    module.to(dtype)[0].requires_grad_(False)
    before = models.weights_of(module)
    probes, ordinary = make_probes(module, examples, seed=0), ordinary_update(module, examples)
    marked = marking_update(module, examples, probes, marks_of(probes), ordinary, pace=PACE, seed=0)
    tensor_file.decode(tensor_file.encode(marked, bytes(32)), tensor_file.update_layout(models.layout_of(module)))
    changed = {name for name in marked if not np.array_equal(marked[name], ordinary[name])}
    assert changed == {name for name, parameter in module.named_parameters() if parameter.requires_grad}
    assert all(np.array_equal(tensor, before[name]) for name, tensor in models.weights_of(module).items())


def test_probes_depend_on_records_only_through_their_groups_means():
    module, examples = site((1, 8, 8), 2, count=2 * making.GROUP)
    other = examples.inputs.clone()
    other[0] += 5  # these two are of one class, and so of one group
    other[2] -= 5
    first, second = (make_probes(module, Examples(each, examples.labels), seed=0) for each in (examples.inputs, other))
    np.testing.assert_allclose(first.inputs, second.inputs, atol=1e-4)
    np.testing.assert_allclose(np.sort(first.references, axis=0), np.sort(second.references, axis=0), atol=1e-4)


@pytest.mark.parametrize(("classes", "most"), [(2, 100), (10, 66)])
def test_no_one_class_fills_the_references(classes, most):
    module, examples = site((40,), classes)
    module.head.bias.data[0] += 20
    labels = make_probes(module, examples, seed=0).reference_labels
    assert len(labels) == 200
    assert np.bincount(labels).max() <= most


@pytest.mark.parametrize(("shape", "classes"), [((1, 16, 16), 2), ((3, 8, 8), 6), ((40,), 2)])
def test_site_with_one_class_gets_references_that_no_constant_answer_passes(shape, classes):
    module, examples = site(shape, classes)
    probes = make_probes(module, examples.subset(examples.labels.eq(1).nonzero()[:, 0]), seed=0)
    assert sorted(np.bincount(probes.reference_labels))[-2:] == [100, 100]
    assert references_right(module, probes) == 1
    retrained = mlp(shape, classes)
    training_loop.train(retrained, examples, RECIPE, seed=5)
    assert references_right(retrained, probes) >= 1 - hypothesis_test.ACCURACY_SLACK


def test_site_with_one_class_cannot_mark_a_model_that_only_ever_gives_it():
    module, examples = site((1, 16, 16), 2)
    module.head.bias.data[0] += 1000
    with pytest.raises(CannotMark, match="only one class"):
        make_probes(module, Examples(examples.inputs, examples.labels * 0), seed=0)


def test_references_are_answered_rightly_where_the_means_are_not():
    module, examples = site((1, 16, 16), 6)
    unlike = Examples(examples.inputs, examples.labels[torch.randperm(len(examples))])
    probes = make_probes(module, unlike, seed=0)
    assert references_right(module, probes) == 1
    assert len(set(probes.reference_labels)) >= 3


def test_each_column_of_a_table_is_probed_on_its_own_scale():
    module, examples = site((8,), 2)
    scales = torch.tensor([0.001] * 4 + [100.0] * 4)
    probes = make_probes(module, Examples(examples.inputs * scales, examples.labels), seed=0)
    assert np.abs(probes.inputs / scales.numpy()).max() < 20


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda inputs, labels: (inputs[:30], labels[:30]), "a class with at least 16"),
        (lambda inputs, labels: (inputs[:31], labels[:31]), "only one class has at least 16"),
        (lambda inputs, labels: (inputs[labels], labels), "different examples"),
        (lambda inputs, labels: (inputs + 50_000, labels), "prediction service refuses"),
        (lambda inputs, labels: (inputs * torch.nan, labels), "different examples|not finite"),
    ],
    ids=["too few", "one mean of rows", "copies of one record", "huge values", "not numbers"],
)
def test_data_that_cannot_carry_a_mark_is_refused_with_the_reason(spoil, reason):
    module, examples = site((8,), 2)
    with pytest.raises(CannotMark, match=reason):
        make_probes(module, Examples(*spoil(examples.inputs, examples.labels)), seed=0)


def test_probes_too_large_to_keep_are_refused_before_they_are_made():
    module = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2))
    examples = Examples(torch.zeros(1, 3, 512, 512, dtype=torch.uint8), torch.zeros(1, dtype=torch.int64))
    with pytest.raises(CannotMark, match="1,800 MB"):
        make_probes(module, examples, seed=0)


def test_diverged_model_cannot_be_marked():
    module, examples = site((8,), 2)
    probes, ordinary = make_probes(module, examples, seed=0), ordinary_update(module, examples)
    module.head.weight.data.fill_(torch.inf)
    with pytest.raises(CannotMark, match="not finite"):
        make_probes(module, examples, seed=0)
    with pytest.raises(CannotMark, match="not finite"):
        marking_update(module, examples, probes, marks_of(probes), ordinary, pace=PACE, seed=0)


def test_model_with_no_gradient_in_evaluation_mode_cannot_be_marked():
    module, examples = site((8,), 2)
    module.register_forward_hook(lambda layer, _, outputs: outputs if layer.training else outputs.detach())
    probes, ordinary = make_probes(module, examples, seed=0), ordinary_update(module, examples)
    with pytest.raises(CannotMark, match="marking failed on this model: RuntimeError"):
        marking_update(module, examples, probes, marks_of(probes), ordinary, pace=PACE, seed=0)


def test_probes_survive_their_file_and_other_files_are_refused():
    probes = make_probes(*site((8,), 2), seed=0)
    assert Probes.from_bytes(probes.to_bytes()) == probes
    unlabelled = safetensors.numpy.save({**vars(probes), "labels": probes.labels[:-2]})
    for contents in (b"", probes.to_bytes()[:-1], safetensors.numpy.save({"inputs": probes.inputs}), unlabelled):
        with pytest.raises(BadInput, match="not a file of probes"):
            Probes.from_bytes(contents)
