import json
from contextlib import suppress

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from support.tensor_files import SALT, layout_of, reversed_file

from fl_core.tensors.tensor_file import (
    DTYPES,
    MalformedTensors,
    decode,
    difference,
    encode,
    max_file_size,
    update_layout,
)

EVERY_KIND = {f"t.{name}": np.arange(3).astype(dtype) for name, dtype in DTYPES.items()} | {
    "counter": np.array(7),
    "empty": np.zeros((0, 4), np.float32),
    "transposé": np.arange(6, dtype=np.float32).reshape(2, 3).T,
}
SMALL = {"a": np.ones((1, 2), np.float32), "b": np.zeros(2, np.float32)}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        assert (found[name].dtype, found[name].shape) == (array.dtype, array.shape)
        assert found[name].tobytes() == array.tobytes()


def with_header(text):
    return len(text).to_bytes(8, "little") + text + bytes(16)


def edited(change):
    header = json.loads(encode(SMALL, SALT)[8:-16])
    change(header)
    return with_header(json.dumps(header).encode())


def test_every_type_and_shape_comes_back_as_an_aligned_view():
    file = encode(EVERY_KIND, SALT)
    decoded = decode(file, layout_of(EVERY_KIND))
    assert decoded.salt == SALT
    assert_same(decoded.tensors, EVERY_KIND)
    assert all(array.flags.aligned for array in decoded.tensors.values())
    assert np.shares_memory(decoded.tensors["t.F32"], np.frombuffer(file, np.uint8))
    assert len(file) <= max_file_size(layout_of(EVERY_KIND))


def test_canonical_encoding_is_fixed():
    header = (
        b'{"__metadata__":{"salt":"' + SALT.hex().encode() + b'"},'
        b'"n":{"dtype":"I64","shape":[],"data_offsets":[0,8]},'
        b'"a":{"dtype":"F32","shape":[1],"data_offsets":[8,12]}}  '
    )
    expected = bytes([200, 0, 0, 0, 0, 0, 0, 0]) + header + bytes.fromhex("0700000000000000 0000803f")
    assert encode({"a": np.ones(1, np.float32), "n": np.array(7)}, SALT) == expected
    assert encode(dict(reversed(EVERY_KIND.items())), SALT) == encode(EVERY_KIND, SALT)


def test_safetensors_reads_our_files():
    found = dict(safetensors.deserialize(encode(EVERY_KIND, SALT)))
    for spec in layout_of(EVERY_KIND):
        entry = found[spec.name]
        assert (entry["dtype"], tuple(entry["shape"])) == (spec.dtype, spec.shape)
        assert entry["data"] == EVERY_KIND[spec.name].tobytes()


def test_we_read_safetensors_files_and_any_other_order():
    contiguous = {name: array.copy() for name, array in EVERY_KIND.items()}
    theirs = safetensors.numpy.save(contiguous, {"salt": SALT.hex(), "format": "np"})
    for file in (theirs, reversed_file(EVERY_KIND)):
        assert_same(decode(file, layout_of(EVERY_KIND)).tensors, EVERY_KIND)


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (encode({"a": SMALL["a"]}, SALT), "'b' is missing"),
        (encode(SMALL | {"c": SMALL["a"]}, SALT), "'c' is not part"),
        (encode(SMALL | {"a": SMALL["a"].T}, SALT), r"'a' has shape \[2, 1\]"),
        (encode(SMALL | {"b": np.zeros(2, np.int32)}, SALT), "'b' has type 'I32'"),
        (edited(lambda h: h["a"].update(shape=[True, 2.0])), "'a' has shape"),
        (edited(lambda h: h["b"].update(data_offsets=[0, 8])), "'b' has bad offsets"),
        (edited(lambda h: h["b"].update(data_offsets=[12, 20])), "'b' has bad offsets"),
        (edited(lambda h: h["b"].update(data_offsets=[-8, 0])), "'b' has bad offsets"),
        (edited(lambda h: h["b"].update(data_offsets=[8, 12])), "'b' has bad offsets"),
        (edited(lambda h: h.update(b=[])), "'b' needs exactly"),
        (edited(lambda h: h.pop("__metadata__")), "no salt"),
        (edited(lambda h: h["__metadata__"].update(salt="00")), "no salt"),
        (edited(lambda h: h["__metadata__"].update(note="x" * 5000)), "header has"),
        (encode(SMALL, SALT) + b"!", "1 trailing bytes"),
        (encode(SMALL, SALT)[:-1], "before the end of tensor 'b'"),
        (with_header(b'{"a":1,"a":2}'), "'a' twice"),
        (with_header(b"[" * 1400), "not a JSON object"),
        (with_header(b"\xff"), "not a JSON object"),
        (b"\xff" * 64, "ends inside its header"),
        (b"", "ends inside its header"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_file_is_refused_by_name(file, message):
    with pytest.raises(MalformedTensors, match=message):
        decode(file, layout_of(SMALL))


@given(st.integers(0, 220), st.integers(0, 8), st.binary(max_size=8))
def test_damaged_file_raises_nothing_but_malformed(at, removed, inserted):
    file = encode(SMALL, SALT)
    with suppress(MalformedTensors):
        decode(file[:at] + inserted + file[at + removed :], layout_of(SMALL))


def test_unstorable_tensors_and_short_salts_are_refused():
    with pytest.raises(MalformedTensors, match="'z' has type complex64"):
        encode({"z": np.zeros(1, np.complex64)}, SALT)
    with pytest.raises(MalformedTensors, match="__metadata__"):
        encode({"__metadata__": np.zeros(1)}, SALT)
    with pytest.raises(ValueError, match="32 bytes"):
        encode(SMALL, b"short")


def test_difference_widens_so_that_nothing_wraps_or_overflows():
    def model(half, byte, flag, counter):
        return {
            "half": np.array([half], np.float16),
            "byte": np.array([byte], np.uint8),
            "flag": np.array([flag]),
            "counter": np.array(counter),
            "mask": np.array([-np.inf]),
        }

    base, trained = model(60000, 200, True, 3), model(-60000, 1, False, 5)
    update = difference(trained, base, layout_of(base))
    expected = {"half": np.float32([-120000]), "byte": np.array([-199]), "flag": np.array([-1])}
    assert_same(update, expected | {"counter": np.array(2), "mask": np.zeros(1)})
    assert layout_of(update) == update_layout(layout_of(base))


def test_difference_refuses_to_broadcast():
    with pytest.raises(MalformedTensors, match="'b' has shape"):
        difference(SMALL | {"b": np.zeros(1, np.float32)}, SMALL, layout_of(SMALL))
