import numpy as np
import pytest
from support.site_files import read as read_site
from support.site_files import write_images

from fedwitness.lab.data import sample
from fedwitness.lab.data.split import shares, split
from fl_core.base.errors import BadInput
from fl_nodes.data import load

LABELS = np.arange(1000) % 10


def read(folder, part="train"):
    return load(folder, sample.INPUT_SHAPE, sample.CLASSES, part)


def test_the_sample_is_small_balanced_and_licensed():
    assert sum(path.stat().st_size for path in sample.FOLDER.iterdir()) < 5_000_000
    assert "Zalando" in (sample.FOLDER / "LICENSE").read_text(encoding="utf-8")
    assert read(sample.FOLDER).labels.bincount().tolist() == [750] * 10
    assert read(sample.FOLDER, "test").labels.bincount().tolist() == [200] * 10


@pytest.mark.parametrize("dirichlet", [None, 0.9, 0.001])
@pytest.mark.parametrize("sites", [1, 7, 1000])
def test_every_example_goes_to_one_site_and_none_is_empty(sites, dirichlet):
    divided = shares(LABELS, sites, dirichlet=dirichlet, seed=0)
    assert len(divided) == sites and all(len(share) for share in divided)
    assert sorted(np.concatenate(divided)) == list(range(1000))


def test_a_small_concentration_skews_the_classes():
    def commonest(dirichlet):
        divided = shares(LABELS, 5, dirichlet=dirichlet, seed=0)
        return np.mean([np.bincount(LABELS[share]).max() / len(share) for share in divided])

    assert commonest(None) < 0.2 and commonest(0.1) > 0.3


@pytest.mark.parametrize(
    ("sites", "dirichlet", "seed"), [(0, None, 0), (1001, None, 0), (2, 0, 0), (2, np.nan, 0), (2, None, -1)]
)
def test_impossible_divisions_are_refused(sites, dirichlet, seed):
    with pytest.raises(BadInput):
        shares(LABELS, sites, dirichlet=dirichlet, seed=seed)


def test_split_writes_readable_sites_and_never_overwrites(tmp_path):
    folders = split(sample.FOLDER, tmp_path, 3, dirichlet=0.9, seed=0, limit=50)
    assert folders == [tmp_path / f"site{number}" for number in (1, 2, 3)]
    source = read(sample.FOLDER)
    records = set(zip(source.fingerprints(), source.labels.tolist(), strict=True))
    sites = [read(folder) for folder in folders]
    written = {pair for site in sites for pair in zip(site.fingerprints(), site.labels.tolist(), strict=True)}
    assert len(written) == 150 and written <= records
    assert len(read(tmp_path / "test", "test")) == 2000
    with pytest.raises(BadInput, match="site1 already exists"):
        split(sample.FOLDER, tmp_path, 4, dirichlet=None, seed=1, limit=None)
    assert not (tmp_path / "site4").exists()


def write_source(folder, kind):
    """Returns the federation's settings and how the source is labelled."""
    images = {"input_shape": [3, 4, 4], "classes": 2}
    folder.mkdir()
    if kind == "npz":
        np.savez(folder / "all.npz", x=np.eye(6), y=np.arange(6) % 2, x_test=np.ones((1, 6)), y_test=[1])
        return {"input_shape": [6], "classes": 2}, {}
    if kind == "table":
        (folder / "train.csv").write_text("x;label\n" + "".join(f"{row},5;{row % 2}\n" for row in range(6)))
        (folder / "test.csv").write_text("x;label\n9;1\n")
        return {"columns": ["x"], "classes": 2}, {}
    write_images(folder, *(f"train/p{row}/{row % 2}_scan.png" for row in range(6)), "test/1_scan.png")
    return images, {"label_pattern": r"(\d)_"}


@pytest.mark.parametrize("kind", ["npz", "table", "files"])
def test_each_format_is_divided_with_every_record_and_label_kept(tmp_path, kind):
    settings, labelling = write_source(tmp_path / "source", kind)

    def records(folder, part="train", **setup):
        examples = read_site(folder, settings, part, **setup).examples
        return list(zip(examples.fingerprints(), examples.labels.tolist(), strict=True))

    first, second = split(tmp_path / "source", tmp_path, 2, dirichlet=None, seed=0, **labelling)
    assert sorted(records(first) + records(second)) == sorted(records(tmp_path / "source", **labelling))
    assert records(tmp_path / "test", "test") == records(tmp_path / "source", "test", **labelling)
