"""Probes and marking updates, on every kind of input, with small modules and no ledger."""

import hashlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from chaincode.federation_yaml import Settings
from chaincode.watermark import coin, hypothesis_test
from fl_core.base.errors import BadInput
from fl_core.messages.generated import records_pb2 as pb
from fl_core.tensors import tensor_file
from fl_nodes.data import Examples
from fl_nodes.ml import models, training_loop
from fl_nodes.ml.recipe import Recipe
from fl_nodes.watermark import CannotMark, Pace, SeededProbes
from fl_nodes.watermark.asking import replies
from fl_nodes.watermark.controlled import anchors, embed, make_probes
from fl_nodes.watermark.controlled.interface import ModelInterface
from fl_nodes.watermark.controlled.patterns import random_bytes
from fl_nodes.watermark.method import WithControls, method_of

RECIPE = Recipe(epochs=1, batch_size=32, learning_rate=0.03, momentum=0.9)
PACE = Pace(share=0.25, limit=16)
RECORDED = {
    (3,): "5e38603e62557cec",
    (12, 12): "388debf30cac89b5",
    (1, 12, 12): "27e9d19873221951",
    (2, 12, 12): "e2c1bc60dcade279",
}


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


def method_for(shape, classes, **keys):
    return method_of(pb.Definition(input_shape=shape, classes=map(str, range(classes)), **{"batch_size": 64, **keys}))


def marks_of(probes):
    return coin.toss(bytes(32), bytes(32), len(probes))


def gap(method, module, probes):
    answers = [reply.answer for reply in replies(module, method.interface, probes)]
    return hypothesis_test.gap(hypothesis_test.count(answers, probes.right_answers, marks_of(probes)), len(probes) // 2)


def marked_update(method, module, examples, ordinary, pace=PACE):
    probes = method.probes(module, examples, seed=0)
    return method.update(module, examples, probes, marks_of(probes), ordinary, pace=pace, seed=0)


def mark_until_it_takes(method, module, examples):
    """Takes up to the default number of turns, in rounds of four whose other three send ordinary updates."""
    probes = method.probes(module, examples, seed=0)
    assert abs(gap(method, module, probes)) < 0.2
    for turn in range(7):
        base, ordinary = models.weights_of(module), ordinary_update(module, examples)
        marked = method.update(module, examples, probes, marks_of(probes), ordinary, pace=PACE, seed=turn)
        averaged = {name: base[name] + 0.25 * marked[name] + 0.75 * ordinary[name] for name in base}
        models.load_weights(module, {name: np.asarray(averaged[name], base[name].dtype) for name in base})
        if gap(method, module, probes) >= hypothesis_test.GAP_TAKEN:
            return
    pytest.fail(f"the gap reached only {float(gap(method, module, probes))}")


def length(update):
    return np.sqrt(sum(np.square(tensor, dtype=np.float64).sum() for tensor in update.values()))


@pytest.mark.parametrize(
    ("shape", "classes", "build", "pixels"),
    [
        pytest.param((1, 16, 16), 10, mlp, True, id="grey pixels"),
        pytest.param((3, 21, 15), 5, with_batch_norm, False, id="normalised colour images with BatchNorm"),
        pytest.param((1, 16, 16), 2, mlp, False, id="two classes"),
        pytest.param((10, 12), 8, lambda shape, classes: Recurrent(shape[1], classes), False, id="sound"),
        pytest.param((10,), 2, mlp, False, id="a table of ten columns"),
    ],
)
def test_mark_takes_within_the_default_turns_and_spares_accuracy(shape, classes, build, pixels):
    module, examples = site(shape, classes, build, pixels=pixels)
    accuracy = training_loop.evaluate(module, examples).accuracy
    mark_until_it_takes(method_for(shape, classes), module, examples)
    assert training_loop.evaluate(module, examples).accuracy >= accuracy - 0.02


class Glancing(nn.Module):
    """Reads one pixel in every 32 × 32, so that a large image costs little."""

    def __init__(self, shape, classes):
        super().__init__()
        self.rest = mlp((1, 16, 16), classes)

    def forward(self, inputs):
        return self.rest(inputs[..., ::32, ::32])


def test_mark_takes_at_512_pixels_square(monkeypatch):
    for module, name, fewer in [
        (make_probes, "_CANDIDATES", 120),
        (make_probes, "_PROBES", 100),
        (embed, "_STEPS", 24),
    ]:
        monkeypatch.setattr(module, name, fewer)  # for time alone; tests/e2e/test_gpu.py has ResNet-18 in full
    monkeypatch.setattr(embed, "_ROWS", 16)
    monkeypatch.setattr(anchors, "_varied", lambda images, generator: images)
    module, examples = site((1, 512, 512), 6, Glancing, count=64, pixels=True)
    mark_until_it_takes(method_for((1, 512, 512), 6, batch_size=8), module, examples)


def test_mark_takes_without_labels_on_a_model_with_several_outputs():
    def random_inputs(keys, device):
        return torch.from_numpy(random_bytes(keys, 40) / 16 - 8).float().to(device)

    def run(module, inputs):
        first, second = module(inputs).chunk(2, dim=1)
        return {"first": first, "second": [second], "name": "not a tensor"}

    module, examples = site((40,), 4)
    method = WithControls(ModelInterface(random_inputs, run, batch_size=64, classifies=False))
    probes = method.probes(module, examples, seed=0)
    assert len(probes.file.thresholds) == len(probes) and not probes.labels
    assert all(reply.allows(0) and reply.allows(1) for reply in replies(module, method.interface, probes))
    accuracy = training_loop.evaluate(module, examples).accuracy
    mark_until_it_takes(method, module, examples)
    assert training_loop.evaluate(module, examples).accuracy >= accuracy - 0.02


@pytest.mark.parametrize("limit", [1, 3])
def test_update_keeps_within_the_federations_limit(limit):
    module, examples = site((40,), 4)
    ordinary = ordinary_update(module, examples)
    marked = marked_update(method_for((40,), 4), module, examples, ordinary, Pace(0.01, limit))
    assert length(marked) == pytest.approx(limit * length(ordinary), rel=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_marking_leaves_the_module_the_buffers_and_frozen_layers_alone(dtype):
    module, examples = site((3, 9, 9), 3, with_batch_norm, count=96)
    module.to(dtype)[0].requires_grad_(False)
    before = models.weights_of(module)
    ordinary = ordinary_update(module, examples)
    marked = marked_update(method_for((3, 9, 9), 3), module, examples, ordinary)
    tensor_file.decode(tensor_file.encode(marked, bytes(32)), tensor_file.update_layout(models.layout_of(module)))
    changed = {name for name in marked if not np.array_equal(marked[name], ordinary[name])}
    assert changed == {name for name, parameter in module.named_parameters() if parameter.requires_grad}
    assert all(np.array_equal(tensor, before[name]) for name, tensor in models.weights_of(module).items())


@pytest.mark.parametrize("classifies", [True, False])
def test_sites_with_different_records_make_the_same_probes_from_one_seed_and_model(classifies):
    module, examples = site((1, 8, 8), 6)
    method = WithControls(replace(method_for((1, 8, 8), 6).interface, classifies=classifies))
    other = Examples(100 * torch.rand(3, 1, 8, 8), torch.zeros(3, dtype=torch.int64))
    first, second = (method.probes(module, each, seed=7) for each in (examples, other))
    assert first.to_bytes() == second.to_bytes() != method.probes(module, examples, seed=8).to_bytes()
    asked = [[reply.digest for reply in replies(module, method.interface, each)] for each in (first, second)]
    assert asked[0] == asked[1] and len(set(asked[0])) == len(first)


@pytest.mark.parametrize(("shape", "classes"), [((3,), 2), ((12, 12), 10), ((1, 12, 12), 2), ((2, 12, 12), 10)])
def test_inputs_follow_the_recipe_by_which_auditors_make_them_again(shape, classes):
    made = method_for(shape, classes).interface.random_inputs([bytes(32)], torch.device("cpu"))
    assert hashlib.sha256(made.numpy().tobytes()).hexdigest()[:16] == RECORDED[shape]


@pytest.mark.parametrize("watermark", ["controlled", "a2e"])
def test_no_step_runs_more_inputs_at_once_than_the_batch_size(watermark, monkeypatch):
    monkeypatch.setattr(embed, "_STEPS", 2)
    module, examples = site((8,), 2, count=64)
    keys = {"watermark": "a2e", "a2e_epochs": 1, "a2e_epsilon": 0.5} if watermark == "a2e" else {}
    method = method_of(Settings(input_shape=(8,), classes=("a", "b"), batch_size=5, **keys).definition())
    ordinary, sizes = ordinary_update(module, examples), set()
    module.register_forward_pre_hook(lambda layer, inputs: sizes.add(len(inputs[0])))
    probes = method.probes(module, examples, seed=0)
    method.update(module, examples, probes, [True] * len(probes), ordinary, pace=PACE, seed=0)
    replies(module, method_for((8,), 2, batch_size=5).interface, probes)
    assert max(sizes) == 5


def test_diverged_model_cannot_be_marked():
    (module, examples), method = site((8,), 2), method_for((8,), 2)
    probes, ordinary = method.probes(module, examples, seed=0), ordinary_update(module, examples)
    module.head.weight.data.fill_(torch.inf)
    with pytest.raises(CannotMark, match="not finite"):
        method.probes(module, examples, seed=0)
    with pytest.raises(CannotMark, match="not finite"):
        method.update(module, examples, probes, marks_of(probes), ordinary, pace=PACE, seed=0)


def test_model_with_no_gradient_in_evaluation_mode_cannot_be_marked():
    module, examples = site((8,), 2)
    module.register_forward_hook(lambda layer, _, outputs: outputs if layer.training else outputs.detach())
    with pytest.raises(CannotMark, match="marking failed on this model: RuntimeError"):
        marked_update(method_for((8,), 2), module, examples, ordinary_update(module, examples))


def test_probes_survive_their_file_and_other_files_are_refused():
    fields = {"seed": bytes(32), "inputs": [4, 9], "labels": [1, 0]}
    probes = SeededProbes(pb.SeededProbes(**fields))
    assert SeededProbes.from_bytes(probes.to_bytes()) == probes
    faults = [{"seed": b"short"}, {"inputs": [4]}, {"labels": []}, {"thresholds": [0, 0]}]
    faults.append({"labels": [], "thresholds": [0, np.nan]})
    files = [pb.SeededProbes(**fields | fault).SerializeToString() for fault in faults]
    for contents in (b"", probes.to_bytes()[:-1], *files):
        with pytest.raises(BadInput, match="not a file of probes"):
            SeededProbes.from_bytes(contents)
