"""A site's own data set, or one of torchvision's, read once into memory. Nothing is ever downloaded."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from fl_core.base.errors import BadInput
from fl_core.config.code_reference import is_code
from fl_core.terminal.progress import progress
from fl_nodes import user_code
from fl_nodes.data.examples import Part, fingerprint
from fl_nodes.data.formats import images
from fl_nodes.data.formats.arrays import fitted
from fl_nodes.data.formats.media import Stack
from fl_nodes.data.reader import Reading, SiteData

_READ_TWICE = 16


def has_test(name: str) -> bool:
    return not is_code(name) or "part" in inspect.signature(user_code.load(name)).parameters


def read_dataset(path: Path, reading: Reading) -> SiteData:
    """Reads every item of a data set. An item is (input, label), or (input, label, name)."""
    name = reading.setup.dataset
    with user_code.blamed(f"opening the data set {name} in {path}"):
        dataset = _open(name, path, reading.part)
        count, classes = len(dataset), _classes_of(dataset, reading)
    stack, labels, names, positions = Stack(reading, count), [], [], []
    with progress("reading") as report:
        for position in range(count):
            where = f"{name}, position {position}"
            try:
                with user_code.blamed(f"reading {where}"):
                    values, origin, label, given_name = _item(dataset, position, reading)
                    label = classes[label] if classes and isinstance(label, int) and label >= 0 else label
                    steady = position >= _READ_TWICE or origin == _item(dataset, position, reading)[1]
            except BadInput as problem:
                reading.faults.append(str(problem))
                continue
            if not steady:
                raise BadInput(
                    f"{where} is different each time it is read, so it could not be known again after an erasure. "
                    "Move random augmentation to --step."
                )
            found = reading.stored(label, where)
            if found is not None:
                stack.add(values, fingerprint(f"name {given_name}".encode(errors="replace")) if given_name else origin)
                labels.append(found)
                names.append(given_name)
                positions.append(position)
            report(position, count)
    examples = reading.examples(stack.inputs(), labels, stack.origins)
    return SiteData(examples, "items", reading.notes, names if any(names) else (), positions=positions)


def _open(name: str, path: Path, part: Part) -> Any:
    if is_code(name):
        return user_code.load(name)(path, **({"part": part} if has_test(name) else {}))
    import torchvision

    known = {each.lower(): each for each in torchvision.datasets.__all__}
    if name.lower() not in known:
        raise BadInput(f"torchvision has no data set {name}. Give one such as CIFAR10, or your own file.py:function.")
    kind = getattr(torchvision.datasets, known[name.lower()])
    accepted = inspect.signature(kind).parameters
    options = {"train": part == "train", "split": part, "download": False}
    try:
        return kind(str(path), **{key: value for key, value in options.items() if key in accepted})
    except RuntimeError as error:
        if "download" not in str(error):
            raise
        raise BadInput(f"{path} holds no intact copy of {name} as torchvision lays it out. Put one there.") from None


def _classes_of(dataset: Any, reading: Reading) -> Sequence[str] | None:
    """Returns a data set's own class names if its labels must be read through them: a folder may lack a class."""
    while isinstance(dataset, torch.utils.data.Subset):
        dataset = dataset.dataset
    names = [str(name) for name in getattr(dataset, "classes", ())]
    count = len(reading.definition.classes)
    unnamed = list(reading.definition.classes) == [str(index) for index in range(count)]
    if unnamed and len(names) == count and all(reading.class_of(name) is None for name in names):
        return None
    return names


def _item(dataset: Any, position: int, reading: Reading) -> tuple[np.ndarray, bytes, object, str]:
    item = dataset[position]
    if not isinstance(item, tuple | list) or len(item) not in (2, 3):
        raise ValueError("an item must be (input, label) or (input, label, name)")
    given, label, name = (*item, "")[:3]
    label = label.item() if hasattr(label, "item") else label
    if isinstance(given, Image.Image):
        images.require_shape(reading.shape)
        return *images.as_input(given, reading.shape), label, str(name)
    if isinstance(given, torch.Tensor):
        given = (given if given.dtype == torch.uint8 else given.float()).detach().cpu().numpy()
    values = fitted(np.asarray(given)[None], reading.shape)[0]
    if not np.isfinite(values).all():
        raise ValueError("its input holds NaN or infinity")
    return values, fingerprint(values.tobytes()), label, str(name)
