"""Records that are already arrays: NumPy's NPZ files, IDX folders and CIFAR-10's binary batches.

They are not resized, and nothing in them is unpickled.
"""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fl_core.base.errors import BadInput
from fl_nodes.data.examples import Part
from fl_nodes.data.formats import idx
from fl_nodes.data.reader import Reading, SiteData, require_memory, shown

_INPUTS = ("images", "x", "inputs", "data", "features")
_LABELS = ("labels", "y", "targets", "target")
_CIFAR_FILES = {"train": "data_batch_*.bin", "test": "test_batch.bin"}
_CIFAR_SHAPE = (3, 32, 32)


def has_part(path: Path, part: Part) -> bool:
    if path.is_dir():
        return any(idx.has_part(place, part) or any(place.glob(_CIFAR_FILES[part])) for place in _places(path))
    with _open_npz(path) as file:
        return _key(file.files, _INPUTS, part) is not None


def stored(path: Path, part: Part) -> tuple[np.ndarray, np.ndarray]:
    """Returns inputs and labels as the files hold them, equal in number."""
    if not path.is_dir():
        return _read_npz(path, part)
    for place in _places(path):
        if batches := sorted(place.glob(_CIFAR_FILES[part])):
            return _read_cifar(batches)
    holding = (place for place in _places(path) if idx.has_part(place, "train") or idx.has_part(place, "test"))
    return idx.read_idx(next(holding, path), part)


def read_arrays(path: Path, reading: Reading) -> SiteData:
    inputs, labels = stored(path, reading.part)
    try:
        inputs = fitted(inputs, reading.shape)
    except ValueError as error:
        raise BadInput(f"The records in {path} do not fit: {error}.") from None
    if inputs.dtype != np.uint8:
        for position in np.flatnonzero(~np.isfinite(inputs.reshape(len(inputs), -1)).all(axis=1)):
            reading.faults.append(f"{path}, position {position} holds NaN or infinity. Correct or remove it.")
    values, firsts, which, counts = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
    found = []
    for value, first, count in zip(values.tolist(), firsts.tolist(), counts.tolist(), strict=True):
        others = f" (and {count - 1:,} more)" if count > 1 else ""
        found.append(reading.stored(value, f"{path}, position {first}{others}", count))
    classes = np.array([-1 if each is None else each for each in found])[which]
    if (classes >= 0).all():
        return SiteData(reading.examples(inputs, classes), "arrays", reading.notes)
    kept = np.flatnonzero(classes >= 0)
    return SiteData(reading.examples(inputs[kept], classes[kept]), "arrays", reading.notes, positions=kept.tolist())


def fitted(inputs: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Returns the inputs as [count, *shape], in uint8 pixels or float32. Features are never taken for pixels."""
    if inputs.dtype.kind not in "buif":
        raise ValueError(f"they are of type {inputs.dtype}, not numbers")
    given, wanted = ([side for side in sides if side != 1] for sides in (inputs.shape[1:], shape))
    if len(wanted) == 3 and given != wanted and given == [*wanted[1:], wanted[0]] and wanted[0] == 3:
        inputs = inputs.reshape(len(inputs), *given).transpose(0, 3, 1, 2)
    elif given != wanted:
        raise ValueError(
            f"their shape is {list(inputs.shape[1:])}, but the federation's input_shape is {list(shape)}; "
            "convert them to that shape"
        )
    with np.errstate(over="ignore"):
        inputs = inputs if inputs.dtype == np.uint8 and len(shape) > 1 else inputs.astype(np.float32, copy=False)
    return inputs.reshape(len(inputs), *shape)


def _places(folder: Path) -> list[Path]:
    """Returns the folder, and the place below it where torchvision or CIFAR-10's archive unpacks."""
    below = [place for pattern in ("raw", "*MNIST/raw", "cifar-10-batches-bin") for place in folder.glob(pattern)]
    if len(below) > 1:
        raise BadInput(f"{folder} holds several data sets: {shown(sorted(map(str, below)))}. Name one of them.")
    return [folder, *below]


@contextmanager
def _open_npz(path: Path) -> Iterator[np.lib.npyio.NpzFile]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as opened:
            yield opened
    except (zipfile.BadZipFile, RuntimeError):  # zipfile raises the second for flags that it does not support
        raise BadInput(f"{path} is damaged or is no NPZ file. Copy it again, or write it with numpy.savez.") from None


def _key(keys: Sequence[str], names: Sequence[str], part: Part) -> str | None:
    forms = ["{}_{}", "{1}_{0}", *(["{1}"] if part == "train" else [])]
    lowered = {key.lower(): key for key in keys}
    wanted = [form.format(part, name) for form in forms for name in names]
    return next((lowered[key] for key in wanted if key in lowered), None)


def _read_npz(path: Path, part: Part) -> tuple[np.ndarray, np.ndarray]:
    with _open_npz(path) as file:
        first, second = _key(file.files, _INPUTS, part), _key(file.files, _LABELS, part)
        if first is None or second is None:
            raise BadInput(
                f"{path} holds the arrays {shown(file.files) or '(none)'}. Name the inputs and labels "
                f"{part}_images and {part}_labels, or x_{part} and y_{part}."
            )
        assert file.zip is not None
        sizes = {entry.filename.removesuffix(".npy"): entry.file_size for entry in file.zip.infolist()}
        require_memory(sizes[first] + sizes[second], path)
        try:
            inputs, labels = np.asarray(file[first]), np.asarray(file[second])
        except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
            raise BadInput(f"{path} is damaged, or holds Python objects, which are never unpickled: {error}") from None
    if not inputs.ndim or not len(inputs) or labels.shape not in ((len(inputs),), (len(inputs), 1)):
        raise BadInput(
            f"In {path}, {first} has the shape {list(inputs.shape)} and {second} has {list(labels.shape)}. "
            "There must be records, and one label for each: a class's name or position, not a one-hot row."
        )
    return inputs, labels.reshape(-1)


def _read_cifar(batches: Sequence[Path]) -> tuple[np.ndarray, np.ndarray]:
    """Reads CIFAR-10's binary batches. Each record is a byte of label, then three planes of pixels."""
    size = 1 + int(np.prod(_CIFAR_SHAPE))
    for path in batches:
        if not path.stat().st_size or path.stat().st_size % size:
            raise BadInput(f"{path} is cut short or is no batch of CIFAR-10's binary version. Copy it again.")
    records = np.concatenate([np.fromfile(path, np.uint8) for path in batches]).reshape(-1, size)
    return records[:, 1:].reshape(-1, *_CIFAR_SHAPE), records[:, 0]
