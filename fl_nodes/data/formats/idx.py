"""Folders of IDX files, the format of MNIST: a file of images and a file of labels for each part.

A file is read only as far as its header declares, and a header may declare at most `MAX_BYTES`, so a small
gzip file cannot fill the memory.
"""

import gzip
import io
import math
import re
import struct
import zlib
from pathlib import Path

import numpy as np

from fl_core.base.errors import BadInput
from fl_nodes.data.examples import Part

MAX_BYTES = 4 << 30
_CHUNK = 1 << 24
_UNSIGNED_BYTES = b"\0\0\x08"
_PART_NAMES = {"train": "train", "test": "t10k|test"}


def has_part(folder: Path, part: Part) -> bool:
    """Tells whether a folder has a part's images or labels. Half a part counts, so that reading names the other."""
    return folder.is_dir() and any(_candidates(folder, part, kind) for kind in ("images", "labels"))


def read_idx(folder: Path, part: Part) -> tuple[np.ndarray, np.ndarray]:
    """Returns the uint8 images as stored, and as many int64 labels."""
    images_file, labels_file = _find(folder, part, "images"), _find(folder, part, "labels")
    images, labels = _read(images_file), _read(labels_file)
    if images.ndim < 2:
        raise BadInput(f"{images_file} holds a list of numbers, not images. Is it a labels file?")
    if labels.ndim != 1:
        raise BadInput(f"{labels_file} holds {labels.ndim} dimensions, not a list of labels. Is it images?")
    if len(images) != len(labels):
        raise BadInput(
            f"The counts differ: {images_file} holds {len(images):,} images but {labels_file} holds "
            f"{len(labels):,} labels. Use two files from the same data set."
        )
    return images, labels.astype(np.int64)


def write_idx(folder: Path, images: np.ndarray, labels: np.ndarray, part: Part = "train") -> None:
    """Writes gzipped IDX files under the usual names. Images and labels are whole numbers from 0 to 255."""
    images = np.asarray(images)
    if images.ndim == 4 and images.shape[1] == 1:
        images = images[:, 0]
    folder.mkdir(parents=True, exist_ok=True)
    prefix = "t10k" if part == "test" else "train"
    for kind, values in (("images", images), ("labels", np.asarray(labels))):
        stored = values.astype(np.uint8)
        if not np.array_equal(stored, values):
            raise ValueError(f"IDX {kind} must be whole numbers from 0 to 255")
        header = _UNSIGNED_BYTES + struct.pack(f">B{stored.ndim}I", stored.ndim, *stored.shape)
        packed = gzip.compress(header + stored.tobytes(), compresslevel=1, mtime=0)
        (folder / f"{prefix}-{kind}-idx{stored.ndim}-ubyte.gz").write_bytes(packed)


def _candidates(folder: Path, part: Part, kind: str) -> list[Path]:
    name = re.compile(rf"([^.].*[-_])?({_PART_NAMES[part]})-{kind}[-.]idx\d-ubyte(\.gz)?", re.IGNORECASE)
    try:
        return sorted(path for path in folder.iterdir() if name.fullmatch(path.name) and path.is_file())
    except OSError as error:
        raise BadInput(f"Cannot list {folder}: {error.strerror}. Name the folder that holds the IDX files.") from error


def _find(folder: Path, part: Part, kind: str) -> Path:
    found = _candidates(folder, part, kind)
    if not found:
        usual = f"{_PART_NAMES[part].split('|')[0]}-{kind}-idx{3 if kind == 'images' else 1}-ubyte"
        raise BadInput(f"{folder} has no {part} {kind}. Put a file named {usual} or {usual}.gz in it.")
    # torchvision, and anyone who runs gunzip -k, leaves a file beside its own archive.
    twins = len(found) == 2 and found[1].name.lower() == f"{found[0].name.lower()}.gz"
    if len(found) > 1 and not (twins and np.array_equal(_read(found[0]), _read(found[1]))):
        names = ", ".join(path.name for path in found)
        raise BadInput(f"{folder} has several files of {part} {kind}: {names}. Keep only one of them there.")
    return found[0]


def _read(path: Path) -> np.ndarray:
    try:
        with path.open("rb") as file:
            # Browsers unpack a download and keep its name, so the contents decide.
            zipped = file.peek(2)[:2] == b"\x1f\x8b"
            return _parse(gzip.GzipFile(fileobj=file) if zipped else file, path)
    except EOFError as error:
        raise BadInput(f"{path} is truncated: it ends before its data does. Copy it again.") from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise BadInput(f"{path} is a damaged gzip file ({error}). Copy it again.") from error
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error


def _parse(stream: io.BufferedIOBase, path: Path) -> np.ndarray:
    magic = _exactly(stream, 4)
    if magic[:3] != _UNSIGNED_BYTES or not 1 <= magic[3] <= 4:
        raise BadInput(
            f"{path} is not an IDX file of unsigned bytes: it starts with {magic.hex(' ')}, "
            "not 00 00 08 and 1 to 4 dimensions. Check that it is the right file."
        )
    shape = struct.unpack(f">{magic[3]}I", _exactly(stream, 4 * magic[3]))
    size = math.prod(shape)
    if size == 0:
        raise BadInput(f"{path} holds no examples. Use a file with at least one.")
    if size > MAX_BYTES:
        raise BadInput(
            f"{path} declares {size:,} bytes of data, over the limit of {MAX_BYTES:,}. "
            "If its header is right, use fewer examples."
        )
    values = _exactly(stream, size)
    if stream.read(1):
        raise BadInput(f"{path} holds more than the {shape[0]:,} records that it declares. Copy it again.")
    return np.frombuffer(values, np.uint8).reshape(shape)


def _exactly(stream: io.BufferedIOBase, size: int) -> bytearray:
    """Reads exactly `size` bytes, in chunks, so memory grows with what the file holds and not what it claims."""
    data = bytearray()
    while len(data) < size:
        chunk = stream.read(min(_CHUNK, size - len(data)))
        if not chunk:
            raise EOFError
        data += chunk
    return data
