"""The data sets known by name, on small files in each one's layout."""

import subprocess
import sys

import numpy as np
import pytest
import soundfile
import torch
from click.testing import CliRunner
from PIL import Image

from chaincode.federation_yaml import MODELS, Settings
from fedwitness.lab.data import catalogue, sample
from fedwitness.lab.experiments.erasure import SETTINGS
from fedwitness.lab.experiments.erasure.cli import command
from fl_core.base.errors import BadInput
from fl_nodes.ml import models


def picture(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (9, 7), (200, 30, 90)).save(path)


def recording(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.sin(np.arange(800) / 3), 8000)


def numbered_digits(path, count):
    np.savez(path, x=np.arange(count, dtype=np.uint8).repeat(784).reshape(-1, 28, 28), y=np.arange(count) % 10)
    return path


def test_a_fixed_fifth_is_held_out_where_there_is_no_test_part(tmp_path):
    source = numbered_digits(tmp_path / "mnist.npz", 50)
    first, again = catalogue.load("mnist", source), catalogue.load("mnist", source)
    train, test = (part.inputs[:, 0, 0, 0].tolist() for part in (first.train, first.test))
    assert len(test) == 10
    assert sorted(train + test) == list(range(50))
    assert first.test.labels.tolist() == [each % 10 for each in test]
    assert torch.equal(first.test.inputs, again.test.inputs)


def test_sources_own_test_part_is_used_and_the_settings_prepare_both_parts(tmp_path):
    parts = {"train": 6, "val": 2, "test": 4}
    images = {f"{part}_images": np.full((count, 28, 28), 255, np.uint8) for part, count in parts.items()}
    labels = {f"{part}_labels": np.arange(count)[:, None] % 2 for part, count in parts.items()}
    np.savez(tmp_path / "xrays.npz", **images, **labels)
    loaded = catalogue.load("pneumonia", tmp_path / "xrays.npz")
    assert (len(loaded.train), len(loaded.test)) == (6, 4)
    white = (1 - loaded.settings["mean"]) / loaded.settings["std"]
    assert [part.batch([0])[0].max() for part in (loaded.train, loaded.test)] == [white, white]


def test_first_five_takes_of_a_spoken_digit_are_the_test_part(tmp_path):
    for name in ("1_ann_0", "2_ann_4", "3_ann_5", "4_ann_10", "5_ann_44"):
        recording(tmp_path / "recordings" / f"{name}.wav")
    loaded = catalogue.load("spoken-digits", tmp_path)
    assert (loaded.train.labels.tolist(), loaded.test.labels.tolist()) == ([3, 4, 5], [1, 2])
    settings = Settings(**loaded.settings)
    module = models.build(settings.model, settings.input_shape, len(settings.classes))
    assert module(loaded.train.batch([0])[0]).shape == (1, 10)


def test_speech_commands_takes_its_words_from_the_folders_and_its_test_part_from_the_list(tmp_path):
    for name in ("yes/a.wav", "yes/b.wav", "no/a.wav", "_background_noise_/hum.wav"):
        recording(tmp_path / name)
    (tmp_path / "testing_list.txt").write_text("yes/b.wav\nleft/a.wav\n")
    loaded = catalogue.load("speech-commands", tmp_path)
    assert loaded.settings["classes"] == ("no", "yes")
    assert (loaded.train.labels.tolist(), loaded.test.labels.tolist()) == ([0, 1], [1])


def test_covid_takes_its_classes_from_the_lists(tmp_path):
    for part, labels in {"train": ["normal", "COVID-19", "pneumonia"], "test": ["pneumonia"]}.items():
        for label in labels:
            picture(tmp_path / part / f"{label}.png")
        (tmp_path / f"{part}.txt").write_text("".join(f"7 {label}.png {label} rsna\n" for label in labels))
    loaded = catalogue.load("covid", tmp_path)
    assert loaded.settings["classes"] == ("COVID-19", "normal", "pneumonia")
    assert (loaded.test.inputs.shape, loaded.test.labels.tolist()) == ((1, 3, 224, 224), [2])


@pytest.mark.parametrize("name", ["tiny-imagenet", "tiny-vggface"])
def test_classes_that_were_not_picked_for_training_are_left_out_of_the_test_part(tmp_path, name):
    for folder in ("train/n01", "train/n03", "val/n01", "val/n02", "val/n03"):
        picture(tmp_path / folder / "1.jpg")
    loaded = catalogue.load(name, tmp_path)
    assert (loaded.settings["classes"], loaded.test.labels.tolist()) == (("n01", "n03"), [0, 1])


def test_source_that_is_too_small_or_of_another_kind_is_refused(tmp_path):
    picture(tmp_path / "faces" / "n01" / "1.jpg")
    four = numbered_digits(tmp_path / "mnist.npz", 4)
    for name, path, words in [
        ("mnist", four, "too little of MNIST"),
        ("tiny-vggface", tmp_path / "faces", "at least two classes"),
        ("covid", four, "should be a folder"),
    ]:
        with pytest.raises(BadInput, match=words):
            catalogue.load(name, path)


def test_experiment_reads_the_named_data_set_and_takes_its_model(tmp_path):
    result = CliRunner().invoke(
        command, ["--dataset", "cifar10", "--data", str(sample.FOLDER), "-o", str(tmp_path / "trials.jsonl")]
    )
    assert result.exit_code == 2
    assert "input_shape is [3, 32, 32]" in result.stderr
    chosen = [SETTINGS["5-sites"].on("spoken-digits"), SETTINGS["quick"].on("mnist")]
    assert [each.model for each in chosen] == ["lstm", "mlp"]


def test_every_data_set_names_built_in_models_and_is_listed_without_pytorch():
    assert {model for each in catalogue.KNOWN.values() for model in (each.model, each.paper_model)} <= set(MODELS)
    check = "import sys, fedwitness.lab.data.catalogue; sys.exit('torch' in sys.modules or 'numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
