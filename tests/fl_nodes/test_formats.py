"""Images, recordings, arrays and data sets, the A2E paper's six among them."""

import pickle

import numpy as np
import pytest
import scipy.fft
import torch
from PIL import Image
from support.site_files import labelled, read, write_image, write_images, write_tone

from fl_core.base.errors import BadInput
from fl_nodes.data import BadData, has_test, write_idx
from fl_nodes.data.formats import sound

PETS = {"input_shape": [3, 6, 6], "classes": ["dog", "bird", "cat"]}
WORDS = {"input_shape": [32, 32], "classes": ["yes", "no"]}
PIXELS = np.random.default_rng(0).integers(0, 256, (4, 32, 32, 3), np.uint8)
CIFAR = {"input_shape": [3, 32, 32], "classes": 10}


def test_labels_follow_the_class_list_though_the_folder_lacks_a_class(tmp_path):
    write_images(tmp_path, "Cat/a.PNG", "dog/visit 1/b.jpg", "dog/._b.jpg", ".cache/x/c.png")
    (tmp_path / "dog/scan.dcm").touch()
    records = read(tmp_path, PETS)
    assert labelled(records) == {"Cat/a.PNG": 2, "dog/visit 1/b.jpg": 0}
    assert records.examples.inputs.shape == (2, 3, 6, 6) and "1 .dcm" in records.notes[0]
    assert not has_test(tmp_path)


def test_every_bad_file_is_named(tmp_path):
    write_images(tmp_path, "cat/good.png", "cat/cut.jpg", "fox/1.png", "fox/2.png", "loose.png")
    (tmp_path / "cat/cut.jpg").write_bytes((tmp_path / "cat/cut.jpg").read_bytes()[:-40])
    (tmp_path / "cat/empty.png").touch()
    (tmp_path / "cat/gone.png").symlink_to("nowhere")
    (tmp_path / "cat/loop").symlink_to(tmp_path)
    Image.new("L", (4, 4)).save(tmp_path / "cat/stack.tif", save_all=True, append_images=[Image.new("L", (4, 4))])
    with pytest.raises(BadData, match="1 more") as raised:
        read(tmp_path, PETS)
    named = [fault.removeprefix(f"{tmp_path}/").split()[0] for fault in raised.value.faults]
    assert named == ["fox", "loose.png", "cat/cut.jpg", "cat/empty.png", "cat/gone.png", "cat/stack.tif"]


def test_other_labels_are_renamed_or_skipped_only_when_asked(tmp_path):
    write_images(tmp_path, "hund/1.png", "fox/2.png")
    records = read(tmp_path, PETS, renames=["hund=dog"], skip_other_classes=True)
    assert labelled(records) == {"hund/1.png": 0} and records.notes == ["skipped 1 records labelled fox"]
    with pytest.raises(BadInput, match="LABEL=CLASS"):
        read(tmp_path, PETS, renames=["hund=wolf"])


def test_a_class_may_be_called_train(tmp_path):
    write_images(tmp_path, "train/1.png", "car/2.png")
    assert labelled(read(tmp_path, {**PETS, "classes": ["car", "train"]})) == {"car/2.png": 0, "train/1.png": 1}


def test_the_test_part_is_never_trained_on_whatever_lies_beside_it(tmp_path):
    write_images(tmp_path, "train/cat.png", "test/dog.png", "previews/bird.png")
    assert labelled(read(tmp_path, PETS, label_pattern=r"(\w+)")) == {"train/cat.png": 2}


def test_labels_come_from_a_pattern_or_a_column(tmp_path):
    write_images(tmp_path, "scans/cat.1.png", "scans/dog.2.png")
    assert labelled(read(tmp_path / "scans", PETS, label_pattern=r"^(\w+)\.")) == {"cat.1.png": 2, "dog.2.png": 0}
    for pattern, cause in (("", "have no labels"), ("cat", "one group"), ("(", "one group"), ("(cat)", "no label")):
        with pytest.raises(BadInput, match=cause):
            read(tmp_path / "scans", PETS, label_pattern=pattern)
    (tmp_path / "list.csv").write_text("Finding;Image\nbird;scans\\dog.2.png\ndog;cat.1.png\n")
    records = read(tmp_path / "list.csv", PETS, label_column="finding")
    assert labelled(records) == {"scans/dog.2.png": 1, "scans/cat.1.png": 0}


def test_depth_and_orientation_do_not_change_an_image(tmp_path):
    grey = PIXELS[0, :6, :6, 0]
    (tmp_path / "cat").mkdir()
    Image.fromarray(grey).save(tmp_path / "cat/1.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "cat/2.png")
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.fromarray(np.rot90(grey)).save(tmp_path / "cat/3.png", exif=turned)
    examples = read(tmp_path, PETS).examples
    assert np.allclose(examples.batch(slice(None))[0], grey / 255, atol=1e-6)


def test_the_federations_mean_and_std_apply_to_each_channel_and_not_to_fingerprints(tmp_path):
    write_images(tmp_path, "cat/1.png", "cat/2.png")
    plain, scaled = (read(tmp_path, PETS | more).examples for more in ({}, {"mean": [0, 0.5, 1], "std": 0.25}))
    expected = (plain.batch([1])[0] - torch.tensor([0, 0.5, 1]).view(3, 1, 1)) * 4
    assert torch.allclose(scaled.subset([1]).to("cpu").batch([0])[0], expected)
    assert scaled.subset([1]).fingerprints() == plain.fingerprints()[1:]


def test_a_recording_gives_the_same_features_at_any_rate_and_gain(tmp_path):
    write_tone(tmp_path / "yes/1.wav", 440)
    write_tone(tmp_path / "yes/2.wav", 440, rate=44100, gain=0.1, channels=2)
    write_tone(tmp_path / "yes/3.wav", 900, seconds=3)
    write_tone(tmp_path / "yes/4.wav", 440, gain=0)
    first, same, other, silence = read(tmp_path, WORDS).examples.inputs
    assert (first - same).abs().max() < 0.02 and (first - other).abs().max() > 0.5 and silence.isfinite().all()


def test_coefficients_are_the_cosine_transform_of_mel_levels():
    features = sound.mfcc(np.sin(2 * np.pi * 1000 * np.arange(16000) / 16000), 16000, 40, 10)
    levels = scipy.fft.idct(features[:, 5], norm="ortho")
    # 1000 Hz is 1000 mel, and 41 equal steps reach the 2840 mel of 8000 Hz.
    assert levels.argmax() + 1 == round(1000 / 2840 * 41)
    assert levels.max() == pytest.approx(1, abs=0.01) and levels.min() == pytest.approx(-1, abs=1e-4)


def test_bad_recordings_are_named(tmp_path):
    write_tone(tmp_path / "no/cut.wav", 440)
    (tmp_path / "no/cut.wav").write_bytes((tmp_path / "no/cut.wav").read_bytes()[:2000])
    (tmp_path / "no/text.wav").write_text("not sound")
    with pytest.raises(BadData, match=r"cut.wav.*cut short.*\n.*text.wav.*no recording"):
        read(tmp_path, WORDS)
    with pytest.raises(BadInput, match="is sound"):
        read(tmp_path, WORDS | {"input_shape": [3, 8, 8]})


@pytest.mark.parametrize("keys", [("train_images", "train_labels"), ("x_train", "y_train"), ("X", "y")])
def test_npz_is_read_under_the_usual_keys_with_channels_last(tmp_path, keys):
    np.savez(tmp_path / "a.npz", **dict(zip(keys, (PIXELS, np.array([[3], [0], [9], [3]])), strict=True)))
    examples = read(tmp_path / "a.npz", CIFAR).examples
    assert np.array_equal(examples.inputs.permute(0, 2, 3, 1), PIXELS) and examples.labels.tolist() == [3, 0, 9, 3]
    assert not has_test(tmp_path / "a.npz")


def test_numbered_classes_are_names_and_a_row_of_bytes_is_not_pixels(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.array([[200], [7]], np.uint8), y=[2.0, 1.0])
    inputs, labels = read(tmp_path, {"input_shape": [1], "classes": ["1", "2", "3"]}).examples.batch([0, 1])
    assert inputs.tolist() == [[200], [7]] and labels.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"a": [1]}, "holds the arrays a"),
        ({"x": np.array([{}, {}]), "y": [0, 1]}, "never unpickled"),
        ({"x": [[1], [2]], "y": [[1, 0], [0, 1]]}, "one-hot"),
        ({"x": [[1], [np.nan]], "y": [0, 1]}, "position 1 holds NaN"),
        ({"x": [[1], [2]], "y": [0, -1]}, "position 1 has the label '-1'"),
        ({"x": [["a"], ["b"]], "y": [0, 1]}, "not numbers"),
    ],
)
def test_a_bad_npz_file_is_explained(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(BadInput, match=cause):
        read(tmp_path / "a.npz", {"input_shape": [1], "classes": ["a", "b"]})


def test_an_own_image_folder_that_lacks_a_class_is_read_through_its_names(tmp_path):
    write_images(tmp_path / "data", "cat/1.png", "dog/2.png")
    (tmp_path / "mine.py").write_text(
        "from torchvision.datasets import ImageFolder\nload = lambda path: ImageFolder(path)"
    )
    for dataset in (f"{tmp_path}/mine.py:load", "ImageFolder"):
        examples = read(tmp_path / "data", PETS, dataset=dataset).examples
        assert examples.labels.tolist() == [2, 0]
        assert examples.fingerprints() == read(tmp_path / "data", PETS).examples.fingerprints()


def test_an_own_data_sets_faults_are_named_and_it_may_not_be_random(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import torch\n"
        "class Broken:\n"
        "    def __init__(self, path): pass\n"
        "    def __len__(self): return 3\n"
        "    def __getitem__(self, at): return torch.ones(2 + at // 2), [0][at % 2]\n"
        "class Noisy(Broken):\n"
        "    def __getitem__(self, at): return torch.rand(2), 0\n"
    )
    settings = {"input_shape": [2], "classes": 2}
    with pytest.raises(BadData, match=r"position 1 failed at .*mine.py, line 5.*\n.*position 2.*shape is \[3\]"):
        read(tmp_path, settings, dataset=f"{tmp_path}/mine.py:Broken")
    with pytest.raises(BadInput, match="different each time"):
        read(tmp_path, settings, dataset=f"{tmp_path}/mine.py:Noisy")


def test_mnist_as_torchvision_unpacks_it(tmp_path):
    for part in ("train", "test"):
        write_idx(tmp_path / "MNIST/raw", PIXELS[:, :28, :28, 0], np.arange(4), part)
    assert read(tmp_path, {}, "test").examples.labels.tolist() == [0, 1, 2, 3]


def test_cifar10_in_its_binary_and_python_versions(tmp_path, monkeypatch):
    planes, labels = PIXELS.transpose(0, 3, 1, 2).reshape(4, -1), [7, 1, 0, 9]
    (binary := tmp_path / "cifar-10-batches-bin").mkdir()
    np.column_stack([labels, planes]).astype(np.uint8).tofile(binary / "test_batch.bin")
    with pytest.raises(BadInput, match="no intact copy"):
        read(tmp_path, CIFAR, "test", dataset="CIFAR10")
    (python := tmp_path / "cifar-10-batches-py").mkdir()
    (python / "test_batch").write_bytes(pickle.dumps({"data": planes, "labels": labels}))
    (python / "batches.meta").write_bytes(pickle.dumps({"label_names": list("abcdefghij")}))
    monkeypatch.setattr("torchvision.datasets.cifar.check_integrity", lambda *_: True)  # it knows the real files' MD5
    for dataset in ("", "cifar10"):
        examples = read(tmp_path, CIFAR, "test", dataset=dataset).examples
        assert np.array_equal(examples.inputs.permute(0, 2, 3, 1), PIXELS) and examples.labels.tolist() == labels


def test_speech_commands_keeps_its_held_out_lists_out_of_training(tmp_path):
    for name in ("yes/a_nohash_0", "yes/b_nohash_0", "no/c_nohash_0", "bed/d_nohash_0", "_background_noise_/hum"):
        write_tone(tmp_path / f"{name}.wav", 500, rate=16000)
    (tmp_path / "testing_list.txt").write_text("no/c_nohash_0.wav\n")
    (tmp_path / "validation_list.txt").write_text("yes/b_nohash_0.wav\n")
    assert labelled(read(tmp_path, WORDS, skip_other_classes=True)) == {"yes/a_nohash_0.wav": 0}
    assert labelled(read(tmp_path, WORDS, "test")) == {"no/c_nohash_0.wav": 1}


def test_covidx_takes_its_labels_from_its_lists(tmp_path):
    write_images(tmp_path, "train/a.png", "train/b.jpeg", "test/c.png")
    (tmp_path / "train_split.txt").write_text("5 a.png COVID-19 cohen\nCOVID 12 b.jpeg normal sirm\n")
    (tmp_path / "test.txt").write_text("9 c.png pneumonia rsna\n")
    covid = {"input_shape": [3, 224, 224], "classes": ["normal", "pneumonia", "covid-19"]}
    assert labelled(read(tmp_path, covid)) == {"train/a.png": 2, "train/b.jpeg": 0}
    assert labelled(read(tmp_path, covid, "test")) == {"test/c.png": 1}


def test_imagenet_and_tiny_imagenet_give_the_chosen_classes(tmp_path):
    chosen = {"input_shape": [3, 16, 16], "classes": ["n02", "n01"]}
    write_images(tmp_path / "full", "train/n01/n01_1.JPEG", "train/n03/n03_1.JPEG", "val/n02/v.JPEG")
    write_images(tmp_path / "tiny", "train/n01/images/n01_0.JPEG", "val/images/val_0.JPEG", "test/images/test_0.JPEG")
    (tmp_path / "tiny/val/val_annotations.txt").write_text("val_0.JPEG\tn02\t0\t32\t44\t62\n")
    for folder in ("full", "tiny"):
        parts = [read(tmp_path / folder, chosen, part, skip_other_classes=True) for part in ("train", "test")]
        assert [records.examples.labels.tolist() for records in parts] == [[1], [0]]


def test_vggface2_has_a_folder_of_any_sizes_for_each_person(tmp_path):
    write_image(tmp_path / "n000002/0001_01.jpg", 0, (90, 70))
    write_image(tmp_path / "n000003/0001_01.jpg", 1, (300, 250))
    examples = read(tmp_path, {"input_shape": [3, 224, 224], "classes": ["n000003", "n000002"]}).examples
    assert examples.inputs.shape == (2, 3, 224, 224) and examples.labels.tolist() == [1, 0]
