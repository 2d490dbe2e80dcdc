"""Layouts and tensor files made from plain arrays."""

import json

from fl_core.tensors.layout import TensorSpec
from fl_core.tensors.tensor_file import DTYPE_NAMES

SALT = bytes(range(32))


def layout_of(tensors, **roles):
    return tuple(
        TensorSpec(name, DTYPE_NAMES[array.dtype], array.shape, roles.get(name, "parameter"))
        for name, array in sorted(tensors.items())
    )


def reversed_file(tensors, salt=SALT):
    """Valid safetensors in no canonical form: names descending, spaces in the header, nothing aligned."""
    header, data = {}, b""
    for name, array in sorted(tensors.items(), reverse=True):
        span = [len(data), len(data) + array.nbytes]
        header[name] = {"shape": array.shape, "data_offsets": span, "dtype": DTYPE_NAMES[array.dtype]}
        data += array.tobytes()
    text = json.dumps(header | {"__metadata__": {"salt": salt.hex()}}).encode()
    return len(text).to_bytes(8, "little") + text + data
