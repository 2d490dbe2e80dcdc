import re
from pathlib import Path

import pytest

from chaincode.federation_yaml import MODELS, Settings, load
from fl_core.base.errors import BadInput
from fl_nodes.ml.architectures import BUILT_IN


def loaded(folder, text):
    (folder / "federation.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load(folder / "federation.yaml")


@pytest.mark.parametrize(
    "text",
    [
        "model: resnet18\nclasses: [no, '010']\nlearning_rate: 0.05\nmax_examples: 20000\n",
        "\ufeffModel:\tResNet-18\r\nclasses:\r\n\t- no\r\n\t- 010\r\nlearning-rate:\xa00,05\r\n"
        "max examples: 20,000\r\n",
        "---\nmodel: resnet18 # small\nclasses: [no, 010]\nlearning_rate: 5e-2\nmax_examples: 20_000\nquorum:\n".encode(
            "utf-16"
        ),
    ],
)
def test_settings_read_the_same_however_they_were_typed(tmp_path, text):
    expected = Settings(model="resnet18", classes=("no", "010"), learning_rate=0.05, max_examples=20_000)
    assert loaded(tmp_path, text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("round: 3", "did you mean rounds"),
        ("rounds: 3\nRounds: 4", "given twice"),
        ("rounds:3", "space after the colon"),
        ("rounds: many", "rounds: .*a whole number of at least 1"),
        ("max_examples: 100.000", "max_examples: .*two ways"),
        ("momentum: 1", "momentum: .*below 1"),
        ("model: resnet50", "model: give one of mlp"),
        ("model: net.py", "model: .*model.py:build"),
        ("unlearning: forget", "unlearning: .*one of retrain"),
        ("aggregation: mode", "aggregation: .*one of fedavg, median"),
        ("aggregation: Multi-Krum\nunlearning: scale", "unlearning: scale needs `aggregation: fedavg`"),
        ("outliers: 2", "outliers: fedavg has no use"),
        ("aggregation: krum\nmulti_krum_keeps: 2", "multi_krum_keeps: krum has no use"),
        ("aggregation: Trimmed mean\noutliers: 2\nparticipants_per_round: 4", "fewer than half"),
        ("aggregation: multi_krum\nmulti_krum_keeps: 4\nparticipants_per_round: 4", "may not be above"),
        ("clip_norm: 0", "clip_norm: .*a number of at least 1e-12"),
        ("clip_norm: inf", "clip_norm: .*a number of at least 1e-12"),
        ("input_shape: 1x28x28", "input_shape: .*square brackets"),
        ("input_shape: [9000, 9000]", "input_shape: an input may hold"),
        ("classes: cat, dog", "classes: give a list"),
        ("classes: [cat, Cat]", "classes: .*twice"),
        ("classes: [“cat”, “dog”]", "classes: .*quotes straight"),
        ("mean: [0,5]", "mean: give one number"),
        ("std: 0", "std: .*at least 1e-12"),
        ("columns: [a, b]\ninput_shape: [3]", "columns: 2 are listed"),
        ("columns: [a, label]", "columns: label is the label_column"),
        ("a: &a [x, x]\nclasses: [*a, *a]", "alias"),
        ("name: caf\xe9".encode("cp1252"), "not valid YAML"),
    ],
)
def test_a_mistake_names_its_key_and_what_is_allowed(tmp_path, text, cause):
    with pytest.raises(BadInput, match=cause):
        loaded(tmp_path, text)


def test_own_code_is_found_beside_the_file_and_stays_out_of_the_definition(tmp_path):
    settings = loaded(tmp_path, "model: nets/Net.py:Build\ncolumns: [a, b]")
    assert settings.code == f"{tmp_path}/nets/Net.py:Build"
    assert settings.definition().model == "" and settings.input_shape == (2,)


def test_the_models_offered_are_those_built_in():
    assert tuple(BUILT_IN) == MODELS


def test_every_key_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `(\w+)`", manual, re.MULTILINE)) >= set(Settings.model_fields)


def test_a_name_keeps_the_spaces_that_were_typed_inside_it(tmp_path):
    text = "\ufeffclasses:\xa0[stage\xa0I,\t'stage\t:\xa0II']\t# copied\r\nname: St\xa0Luke's\xa0\r\n"
    settings = loaded(tmp_path, text)
    assert (settings.classes, settings.name) == (("stage\xa0I", "stage\t:\xa0II"), "St\xa0Luke's")


def test_a_task_needs_no_classes_and_neither_its_name_nor_its_config_is_on_the_ledger(tmp_path):
    config = "config:\n  Peak-Rate: 1e-4\n  rank: 8\n  on: true\n  texts: [no, 010, '8', 1.2.3]\n  inner: {Key: ~}\n"
    settings = loaded(tmp_path, "task: lungs.py:Lungs\n" + config)
    texts = ["no", "010", "8", "1.2.3"]
    assert settings.config == {"Peak-Rate": 1e-4, "rank": 8, "on": True, "texts": texts, "inner": {"Key": None}}
    definition = settings.definition()
    assert settings.code == f"{tmp_path}/lungs.py:Lungs" and b"lungs" not in definition.SerializeToString()
    assert not (definition.classes or definition.input_shape or definition.model)
    assert b"rank" not in settings.rules().SerializeToString() and len(settings.rules().config) == 32


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("task: lungs", "task: give a file and a class"),
        ("task: a.py:A\nmodel: mlp", "model: it is for the built-in classifier"),
        ("task: a.py:A\nwatermark: a2e", "a2e needs the built-in classifier"),
        ("task: a.py:A\nconfig: 5", "config: 5 is not allowed; give indented lines"),
        ("task: a.py:A\nconfig: {rate: 1e999}", "finite numbers"),
        ("task: a.py:A\nconfig: {a: 1, a: 2}", "given twice"),
        ("config: {rank: 8}", "config: it is for a `task`"),
    ],
)
def test_a_mistake_about_a_task_is_named(tmp_path, text, cause):
    with pytest.raises(BadInput, match=cause):
        loaded(tmp_path, text).rules()
