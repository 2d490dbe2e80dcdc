import gzip
import struct

import numpy as np
import pytest
import torch

from fl_core.base.errors import BadInput
from fl_nodes.data import has_test, load, write_idx

IMAGES = np.arange(6 * 4 * 4, dtype=np.uint8).reshape(6, 4, 4) + 160
LABELS = np.array([0, 2, 2, 0, 2, 0])
IMAGES_FILE, LABELS_FILE = "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"


@pytest.fixture
def folder(tmp_path):
    write_idx(tmp_path, IMAGES, LABELS, "train")
    return tmp_path


def read(folder, shape=(1, 4, 4), classes="abc", part="train"):
    return load(folder, shape, list(classes), part)


def test_pixels_are_scaled_and_labels_kept_though_a_class_is_absent(folder):
    inputs, labels = read(folder).batch([5, 0])
    assert inputs.dtype == torch.float32 and inputs.shape == (2, 1, 4, 4)
    assert inputs.max() == 1 and np.allclose(inputs[1, 0], IMAGES[0] / 255)
    assert read(folder).labels.tolist() == LABELS.tolist() and labels.tolist() == [0, 0]


@pytest.mark.parametrize(
    "name",
    [
        "train-images.idx3-ubyte",
        "TRAIN-Images-IDX3-UBYTE",
        "emnist-digits-train-images-idx3-ubyte",
        IMAGES_FILE,
    ],
)
def test_unpacked_files_are_read_under_the_usual_names(folder, name):
    plain = gzip.decompress((folder / IMAGES_FILE).read_bytes())
    (folder / IMAGES_FILE).unlink()
    (folder / name).write_bytes(plain)
    assert np.array_equal(read(folder).inputs[:, 0], IMAGES)


def test_a_file_beside_its_own_archive_is_read_only_if_they_agree(folder):
    plain = gzip.decompress((folder / IMAGES_FILE).read_bytes())
    (folder / IMAGES_FILE[:-3]).write_bytes(plain)
    assert len(read(folder)) == 6
    (folder / IMAGES_FILE[:-3]).write_bytes(plain[:-1] + b"\0")
    with pytest.raises(BadInput, match="several files"):
        read(folder)


def test_the_test_part_is_optional(folder):
    assert not has_test(folder) and not has_test(folder / "absent")
    with pytest.raises(BadInput, match="t10k-images"):
        read(folder, part="test")
    write_idx(folder, IMAGES[:2], LABELS[:2], "test")
    assert has_test(folder) and len(read(folder, part="test")) == 2


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda packed: packed[:-12], "truncated"),
        (lambda packed: gzip.decompress(packed)[:-1], "truncated"),
        (lambda packed: b"", "truncated"),
        (lambda packed: packed[:-8] + bytes(8), "damaged"),
        (lambda packed: b"<html>Not found</html>", "not an IDX file"),
        (lambda packed: packed + gzip.compress(bytes(1 << 20)), "more than the 6 records"),
        (lambda packed: gzip.compress(b"\0\0\x08\3" + struct.pack(">3I", 1 << 31, 4, 4)), "over the limit"),
        (lambda packed: b"\0\0\x08\3" + struct.pack(">3I", 0, 4, 4), "no examples"),
        (lambda packed: b"\0\0\x08\3" + struct.pack(">3I", 1, 4, 4) + bytes(16), "holds 6 labels"),
        (lambda packed: b"\0\0\x08\1" + struct.pack(">I", 6) + bytes(6), "not images"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(folder, damage, cause):
    path = folder / IMAGES_FILE
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(BadInput, match=f"{IMAGES_FILE}.*{cause}"):
        read(folder)


def test_data_that_does_not_fit_the_federation_is_refused(folder):
    with pytest.raises(BadInput, match=r"position 1 \(and 2 more\) has the label '2'"):
        read(folder, classes="ab")
    with pytest.raises(BadInput, match=r"\[4, 4\].*\[1, 2, 8\]"):
        read(folder, shape=(1, 2, 8))
    with pytest.raises(BadInput, match="Name the folder"):
        read(folder / IMAGES_FILE)


def test_labels_that_a_byte_cannot_hold_are_not_written(tmp_path):
    with pytest.raises(ValueError, match="labels"):
        write_idx(tmp_path, IMAGES, LABELS + 255, "train")


def test_fingerprints_follow_records_through_reordering_and_relabelling(folder):
    before = read(folder).fingerprints()
    write_idx(folder, IMAGES[::-1], np.ones(6), "train")
    assert read(folder).fingerprints() == before[::-1]
    assert len(set(before)) == 6
    assert read(folder).subset([]).fingerprints() == []
