"""What can be shown without a card: autocast on the CPU, and the meta device, which refuses a stray CPU tensor."""

from dataclasses import replace

import pytest
import torch

from fedwitness.lab.data import sample
from fl_core.base.errors import BadInput
from fl_nodes.data import Examples, load
from fl_nodes.ml import devices
from fl_nodes.ml.models import build
from fl_nodes.ml.recipe import Recipe
from fl_nodes.ml.training_loop import evaluate, infer, take_steps, train

RECIPE = Recipe(epochs=1, batch_size=32, learning_rate=0.03, momentum=0.9)
CARD = torch.device("cuda", 1)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_learns_and_leaves_the_weights_in_float32(precision):
    examples = load(sample.FOLDER, sample.INPUT_SHAPE, sample.CLASSES, "test")
    module, seen = build("mlp", sample.INPUT_SHAPE, 10, seed=0), set()
    hook = module.register_forward_hook(lambda module, inputs, outputs: seen.add(outputs.dtype))
    cast = devices.pick_precision(precision, torch.device("cpu"))
    train(module, examples.subset(slice(0, 1500)), replace(RECIPE, cast=cast), seed=0)
    hook.remove()
    assert seen == {getattr(torch, precision)} and module.head.weight.dtype == torch.float32
    assert evaluate(module, examples.subset(slice(1500, None))).accuracy > 0.55


@pytest.mark.parametrize("data_on", ["cpu", "meta"])
@pytest.mark.parametrize("name", ["lenet5", "lstm"])
def test_training_follows_the_models_device_wherever_the_data_is(name, data_on):
    pixels, normalisation = torch.zeros(33, 1, 12, 12, dtype=torch.uint8), torch.ones(2, 1, 1, 1)
    examples = Examples(pixels, torch.zeros(33, dtype=torch.int64), normalisation).to(data_on)
    module, steps = build(name, (1, 12, 12), 2).to("meta"), []
    take_steps(module, examples, RECIPE, seed=0, progress=lambda *at: steps.append(at))
    assert steps == [(1, 2), (2, 2)] and infer(module, pixels).is_meta


def test_data_goes_to_a_card_only_if_it_leaves_room(monkeypatch):
    examples = Examples(torch.zeros(10, 100, dtype=torch.uint8), torch.zeros(10))
    monkeypatch.setattr(Examples, "to", lambda self, device: device)
    for free, expected in ((3100, CARD), (2900, examples)):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device, free=free: (free, 10**9))
        assert devices.place(examples, CARD) is expected


def test_precision_suits_the_card(monkeypatch):
    assert devices.pick_precision("auto", torch.device("cpu")) is None
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 6))
    assert devices.pick_precision("auto", CARD) == torch.bfloat16
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
    assert devices.pick_precision("auto", CARD) is None
    with pytest.raises(BadInput, match="cuda:1 has no bfloat16"):
        devices.pick_precision("bfloat16", CARD)
