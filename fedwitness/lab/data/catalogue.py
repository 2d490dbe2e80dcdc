"""Lists the data sets that experiments know by name, and reads each from the user's copy as a node would.

PyTorch is imported only by `load`.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedwitness.lab.data import sample

if TYPE_CHECKING:
    from fl_nodes.data import Examples, SiteData


@dataclass(frozen=True)
class Dataset:
    """Describes a known data set, and the models that suit it."""

    title: str
    model: str  # one that is quick on a CPU
    paper_model: str  # in the A2E paper's Table I; the same, for a data set that it lacks
    input_shape: tuple[int, ...]
    classes: tuple[str, ...] = ()  # with none, they are the labels found in the folder
    other_keys: dict[str, Any] = field(default_factory=dict)  # of federation.yaml
    label_pattern: str = ""
    test_pattern: str = ""  # the names of the files to hold out, where the source has no test part


@dataclass(frozen=True)
class Loaded:
    """Holds a data set's training and test parts, and the settings for a federation on it."""

    train: "Examples"
    test: "Examples"
    settings: dict[str, Any]  # keys of federation.yaml


_DIGITS = tuple("0123456789")
_OBJECTS = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_PHOTOS = {"mean": 0.5, "std": 0.25, "learning_rate": 0.01}
_LARGE = (3, 224, 224)
_MFCC = (32, 32)
_NUCLEI = {  # each column's rough mean and standard deviation
    "radius": (14, 3.5),
    "texture": (19, 4.3),
    "perimeter": (92, 24),
    "area": (650, 350),
    "smoothness": (0.096, 0.014),
    "compactness": (0.1, 0.053),
    "concavity": (0.089, 0.08),
    "concave_points": (0.049, 0.039),
    "symmetry": (0.18, 0.027),
    "fractal_dimension": (0.063, 0.0071),
}
_TABLE = {"columns": list(_NUCLEI), **dict(zip(("mean", "std"), zip(*_NUCLEI.values(), strict=True), strict=True))}

KNOWN = {
    "fashion-mnist": Dataset("Fashion-MNIST", "lenet5", "lenet5", sample.INPUT_SHAPE, sample.CLASSES),
    "mnist": Dataset("MNIST", "lenet5", "lenet5", (1, 28, 28), _DIGITS),
    "cifar10": Dataset("CIFAR-10", "lenet5", "resnet18", (3, 32, 32), _OBJECTS, _PHOTOS),
    "pneumonia": Dataset("PneumoniaMNIST", "lenet5", "lenet5", (1, 28, 28), ("normal", "pneumonia"), _PHOTOS),
    "breast-cancer": Dataset("Wisconsin Breast Cancer", "mlp", "mlp", (10,), ("benign", "malignant"), _TABLE),
    "spoken-digits": Dataset(
        "Free Spoken Digits",
        "lstm",
        "lstm",
        _MFCC,
        _DIGITS,
        {"sample_rate": 8000, "learning_rate": 0.2},
        label_pattern=r"^(\d)_",
        test_pattern=r"_[0-4]\.\w+$",
    ),
    "speech-commands": Dataset("Speech Commands", "lstm", "lstm", _MFCC, other_keys={"learning_rate": 0.1}),
    "covid": Dataset("COVIDx", "mobilenet_v2", "resnet34", _LARGE, other_keys=_PHOTOS),
    "tiny-imagenet": Dataset("Tiny-ImageNet", "mobilenet_v2", "resnet18", _LARGE, other_keys=_PHOTOS),
    "tiny-vggface": Dataset("Tiny-VGGFace", "mobilenet_v2", "vgg13", _LARGE, other_keys=_PHOTOS),
}


def load(name: str, path: Path) -> Loaded:
    """Reads a known data set. The same source always gives the same training and test parts."""
    from chaincode.federation_yaml import Settings
    from fl_core.messages.generated.node_pb2 import Setup
    from fl_nodes import data

    known = KNOWN[name]
    classes = known.classes or _classes_in(path)
    settings = {"model": known.model, "input_shape": known.input_shape, "classes": classes, **known.other_keys}
    definition = Settings.model_validate(settings).definition()
    # Where a few classes were picked for training, the test part may still hold them all.
    setup = Setup(data=str(path), label_pattern=known.label_pattern, skip_other_classes=not known.classes)
    records = data.read(definition, setup)
    if data.has_test(path):
        return Loaded(records.examples, data.read(definition, setup, "test").examples, settings)
    return Loaded(*_held_out(records, known, path), settings)


def _classes_in(folder: Path) -> tuple[str, ...]:
    from fl_core.base.errors import BadInput
    from fl_nodes.data.formats.folders import list_folder

    classes = {each.label for each in list_folder(folder, "train")[0]} - {""} if folder.is_dir() else set()
    if len(classes) < 2:
        raise BadInput(f"{folder} should be a folder of images or recordings, with at least two classes among them.")
    return tuple(sorted(classes))


def _held_out(records: "SiteData", known: Dataset, path: Path) -> tuple["Examples", "Examples"]:
    import numpy as np

    from fl_core.base.errors import BadInput

    count = len(records.examples)
    if known.test_pattern and records.names:
        held = np.array([bool(re.search(known.test_pattern, name)) for name in records.names])
    else:
        held = np.random.default_rng(0).permutation(count) < count // 5
    if held.all() or not held.any():
        raise BadInput(f"{path} holds too little of {known.title} to give both a training part and a test part.")
    return records.examples.subset(np.flatnonzero(~held)), records.examples.subset(np.flatnonzero(held))
