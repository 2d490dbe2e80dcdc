"""Models and updates as safetensors files.

`encode` writes one canonical form, so equal tensors and salt give equal bytes on every machine. `decode`
assumes nothing about a file: it accepts any order and spacing, but only exactly the layout's tensors.
"""

import io
import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import ml_dtypes
import numpy as np

from fl_core.base.errors import BadInput, Failed
from fl_core.store.api import Bytes
from fl_core.tensors.layout import Layout, TensorSpec

SALT_SIZE = 32
LENGTH_SIZE = 8  # a file opens with the length of its JSON header
MAX_TENSORS = 20_000
MAX_HEADER_BYTES = 4 << 20  # as `encode` writes it
MAX_DATA_BYTES = 4 << 30  # S3 takes 5 GB in one request
MAX_FILE_BYTES = MAX_DATA_BYTES + 3 * MAX_HEADER_BYTES  # above any layout's `max_file_size`

DTYPES: dict[str, np.dtype] = {
    "F64": np.dtype("<f8"),
    "F32": np.dtype("<f4"),
    "F16": np.dtype("<f2"),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "I64": np.dtype("<i8"),
    "I32": np.dtype("<i4"),
    "I16": np.dtype("<i2"),
    "I8": np.dtype("i1"),
    "U64": np.dtype("<u8"),
    "U32": np.dtype("<u4"),
    "U16": np.dtype("<u2"),
    "U8": np.dtype("u1"),
    "BOOL": np.dtype("?"),
}
DTYPE_NAMES: dict[np.dtype, str] = {dtype: name for name, dtype in DTYPES.items()}
FLOAT_DTYPES = frozenset({"F64", "F32", "F16", "BF16"})

_METADATA = "__metadata__"
_SALT_HEX = re.compile(r"[0-9a-f]{64}")
_SALT_AT = LENGTH_SIZE + len('{"__metadata__":{"salt":"')
_SALT_END = _SALT_AT + 2 * SALT_SIZE


class MalformedTensors(Failed):
    """The file does not hold exactly the federation's tensors and a salt."""


@dataclass(frozen=True)
class TensorFile:
    """A decoded model or update."""

    salt: bytes
    tensors: dict[str, np.ndarray]


@dataclass(frozen=True)
class Header:
    """What a checked file's header says."""

    salt: bytes
    offsets: Mapping[str, int]  # where each tensor starts, counted from the end of the header


class FileFormat:
    """The header and offsets that a layout fixes for its files. Worth keeping when many files share the layout."""

    def __init__(self, specs: Iterable[TensorSpec]) -> None:
        # Widest first, so that every tensor is aligned.
        self.specs = sorted(specs, key=lambda spec: (-DTYPES[spec.dtype].itemsize, spec.dtype, spec.name))
        self.offsets: dict[str, int] = {}
        self.data_size = 0
        entries: dict[str, Any] = {_METADATA: {"salt": "00" * SALT_SIZE}}
        for spec in self.specs:
            if spec.name in entries:
                raise MalformedTensors(f"the name of tensor {spec.name!r} is already taken; rename it")
            span = [self.data_size, self.data_size + _byte_size(spec)]
            entries[spec.name] = {"dtype": spec.dtype, "shape": list(spec.shape), "data_offsets": span}
            self.offsets[spec.name], self.data_size = span
        text = json.dumps(entries, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        self._header = len(text).to_bytes(LENGTH_SIZE, "little") + text
        self.max_header_size = 2 * len(self._header) + 1024

    def header(self, salt: bytes) -> bytes:
        if len(salt) != SALT_SIZE:
            raise ValueError(f"a salt has {SALT_SIZE} bytes, not {len(salt)}")
        return self._header[:_SALT_AT] + salt.hex().encode() + self._header[_SALT_END:]

    def header_size(self, opening: Bytes, file_size: int) -> int:
        """Returns the size of all that precedes the data, from the file's first LENGTH_SIZE bytes."""
        size = LENGTH_SIZE + int.from_bytes(opening, "little")
        if size > file_size:
            raise MalformedTensors("the file ends inside its header: it is cut short or is not safetensors")
        if size > self.max_header_size:
            raise MalformedTensors(f"the header has {size} bytes; at most {self.max_header_size} are allowed")
        return size

    def parse(self, header: bytes, file_size: int) -> Header:
        """Checks a whole file from its first `header_size` bytes."""
        salt = header[_SALT_AT:_SALT_END].decode("latin-1")
        if _SALT_HEX.fullmatch(salt) and header == self.header(bytes.fromhex(salt)):
            parsed = Header(bytes.fromhex(salt), self.offsets)
        else:
            parsed = self._parse_json(header[LENGTH_SIZE:])
        held = file_size - len(header)
        if held > self.data_size:
            raise MalformedTensors(f"the file has {held - self.data_size} trailing bytes after its tensors")
        if held < self.data_size:
            cut = next(spec for spec in self.specs if parsed.offsets[spec.name] + _byte_size(spec) > held)
            raise MalformedTensors(f"the file ends before the end of tensor {cut.name!r}")
        return parsed

    def _parse_json(self, text: bytes) -> Header:
        try:
            entries = json.loads(text.decode(), object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError):
            entries = None
        if not isinstance(entries, dict):
            raise MalformedTensors("the header is not a JSON object: this is not a safetensors file")
        salt = _salt(entries.pop(_METADATA, None))
        _require_names(entries, self.offsets)
        offsets = {spec.name: _offset(entries[spec.name], spec) for spec in self.specs}
        end = 0
        for start, size, name in sorted((offsets[s.name], _byte_size(s), s.name) for s in self.specs):
            if start != end:
                raise MalformedTensors(f"tensor {name!r} has bad offsets: it starts at {start}, not {end}")
            end += size
        return Header(salt, offsets)


@lru_cache(maxsize=16)
def file_format(layout: Layout) -> FileFormat:
    return FileFormat(layout)


def encode(tensors: Mapping[str, np.ndarray], salt: bytes) -> bytes:
    form = file_format(tuple(_spec_of(name, array) for name, array in tensors.items()))
    data = (np.ascontiguousarray(tensors[spec.name]).reshape(-1).view(np.uint8).data for spec in form.specs)
    return b"".join([form.header(salt), *data])


def decode(buffer: Bytes, layout: Layout) -> TensorFile:
    """Parses a file into tensors that are views of `buffer`, in the layout's order, and writable only if it is."""
    form, view = file_format(layout), memoryview(buffer)
    start = form.header_size(view[:LENGTH_SIZE], len(view))
    header = form.parse(bytes(view[:start]), len(view))

    def tensor(spec: TensorSpec) -> np.ndarray:
        offset = start + header.offsets[spec.name]
        return np.frombuffer(view, DTYPES[spec.dtype], math.prod(spec.shape), offset).reshape(spec.shape)

    return TensorFile(header.salt, {spec.name: tensor(spec) for spec in layout})


def check(file: io.RawIOBase, layout: Layout) -> None:
    """Refuses exactly what `decode` would, reading only the header. Closes the file."""
    form, size = file_format(layout), file.seek(0, io.SEEK_END)
    file.seek(0)
    with io.BufferedReader(file) as buffered:
        opening = buffered.read(LENGTH_SIZE)
        form.parse(opening + buffered.read(form.header_size(opening, size) - LENGTH_SIZE), size)


def require_within_limits(layout: Layout) -> None:
    """Refuses a model whose update, which is never the smaller of the two, would be too large."""
    if len(layout) > MAX_TENSORS:
        raise BadInput(f"the model has {len(layout):,} tensors; the limit is {MAX_TENSORS:,}")
    form = file_format(update_layout(layout))
    for what, size, limit in (
        ("an update to this model takes", form.data_size, MAX_DATA_BYTES),
        ("the names and shapes of this model's tensors take", len(form.header(bytes(SALT_SIZE))), MAX_HEADER_BYTES),
    ):
        if size > limit:
            raise BadInput(f"{what} {size:,} bytes; the limit is {limit:,}")


def max_file_size(layout: Layout) -> int:
    """Returns the size of the longest file that decodes. For an update, pass `update_layout(layout)`."""
    form = file_format(layout)
    return form.max_header_size + form.data_size


@lru_cache(maxsize=16)
def update_layout(layout: Layout) -> Layout:
    """Returns the layout of an update: narrow floats widen so that small steps survive, and integers so that a step can
    be negative."""
    return tuple(replace(spec, dtype=_update_dtype(spec.dtype)) for spec in layout)


def difference(
    trained: Mapping[str, np.ndarray], base: Mapping[str, np.ndarray], layout: Layout
) -> dict[str, np.ndarray]:
    """Returns trained minus base, in `update_layout(layout)`."""
    for tensors in (trained, base):
        _require_names(tensors, [spec.name for spec in layout])
    update = {}
    for spec in update_layout(layout):
        after, before = trained[spec.name], base[spec.name]
        for array in (after, before):
            _require_shape(list(array.shape), spec)
        step = np.zeros(spec.shape, DTYPES[spec.dtype])
        after, before = after.astype(step.dtype, copy=False), before.astype(step.dtype, copy=False)
        with np.errstate(over="ignore", invalid="ignore"):
            np.subtract(after, before, out=step)
        step[after == before] = 0  # an attention mask's unchanged infinity has not moved
        update[spec.name] = step
    return update


def _update_dtype(dtype: str) -> str:
    if dtype not in FLOAT_DTYPES:
        return "I64"
    return "F64" if dtype == "F64" else "F32"


def _byte_size(spec: TensorSpec) -> int:
    return math.prod(spec.shape) * DTYPES[spec.dtype].itemsize


def _spec_of(name: str, array: np.ndarray) -> TensorSpec:
    if array.dtype not in DTYPE_NAMES:
        raise MalformedTensors(f"tensor {name!r} has type {array.dtype}; use one of {', '.join(DTYPES)}")
    return TensorSpec(name, DTYPE_NAMES[array.dtype], array.shape, "parameter")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for name, value in pairs:
        if name in entries:
            raise MalformedTensors(f"the header lists {name!r:.200} twice")
        entries[name] = value
    return entries


def _salt(metadata: Any) -> bytes:
    if not isinstance(metadata, dict) or not all(isinstance(value, str) for value in metadata.values()):
        raise MalformedTensors("the file has no salt: its metadata is missing or is not all text")
    if not _SALT_HEX.fullmatch(metadata.get("salt", "")):
        raise MalformedTensors("the file has no salt of 64 lower-case hex digits in its metadata")
    return bytes.fromhex(metadata["salt"])


def _require_names(found: Iterable[str], expected: Iterable[str]) -> None:
    found, expected = set(found), set(expected)
    if missing := expected - found:
        raise MalformedTensors(f"tensor {min(missing)!r} is missing")
    if extra := found - expected:
        raise MalformedTensors(f"tensor {min(extra)!r:.200} is not part of the federation's model")


def _require_shape(shape: Any, spec: TensorSpec) -> None:
    if not _integers(shape) or tuple(shape) != spec.shape:
        raise MalformedTensors(f"tensor {spec.name!r} has shape {shape!r:.80}, not {list(spec.shape)}")


def _offset(entry: Any, spec: TensorSpec) -> int:
    if not isinstance(entry, dict) or entry.keys() != {"dtype", "shape", "data_offsets"}:
        raise MalformedTensors(f"tensor {spec.name!r} needs exactly a dtype, a shape and data_offsets")
    if entry["dtype"] != spec.dtype:
        raise MalformedTensors(f"tensor {spec.name!r} has type {entry['dtype']!r:.80}, not {spec.dtype!r}")
    _require_shape(entry["shape"], spec)
    span = entry["data_offsets"]
    if not _integers(span) or len(span) != 2 or span[1] - span[0] != _byte_size(spec):
        raise MalformedTensors(f"tensor {spec.name!r} has bad offsets: it takes {_byte_size(spec)} bytes")
    return int(span[0])


def _integers(values: Any) -> bool:
    # By type, since JSON's true and 1.0 both equal 1 in Python.
    return isinstance(values, list) and all(type(value) is int for value in values)
