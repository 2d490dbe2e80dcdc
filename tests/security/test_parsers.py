"""Whatever the bytes, each parser gives the one right reading or its own error."""

import io
import json
import os
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import safetensors
from cryptography.hazmat import asn1
from fabric_protos.common import common_pb2 as common
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.chains import open_notebook
from support.tensor_files import SALT, layout_of

from fl_core.base.errors import BadInput
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.protocol import blocks
from fl_core.messages import armour, signing
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.node_pb2 import Invite
from fl_core.tensors import tensor_file
from fl_core.tensors.layout import TensorSpec

thoroughly = settings(
    max_examples=300, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)

INVITE = Invite(format=1, address="gateway.example:443", secret=bytes(range(32)), definition=bytes(range(256)))
WEIGHTS = {"a": np.float32([[1, 2], [3, 4]]), "b": np.array(7), "c": np.zeros(0, np.float16)}

statements = st.builds(
    pb.Statement,
    participant=st.binary(max_size=16),
    round=st.integers(0, 2**32 - 1),
    update=st.binary(max_size=32),
    examples=st.integers(0, 2**32 - 1),
)
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=5,
)


@st.composite
def damaged(draw, original):
    for _ in range(draw(st.integers(1, 3))):
        at, inserted = draw(st.integers(0, len(original))), draw(st.binary(max_size=3))
        removed = draw(st.sampled_from([len(inserted), len(inserted), 0, 1, len(original)]))
        original = original[:at] + inserted + original[at + removed :]
    return original


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A path to write to, and the invite as it was saved there."""
    path = tmp_path_factory.mktemp("armour") / "invite"
    armour.save(path, INVITE)
    return path, path.read_bytes()


@thoroughly
@given(
    ending=st.sampled_from([b"\n", b"\r\n", b"\r", b" ", b"\n> ", b"\xc2\xa0\n\t"]),
    before=st.text().map(str.encode),
    after=st.binary(),
)
def test_armour_survives_mail_and_editors(saved, ending, before, after):
    path, text = saved
    path.write_bytes(before + text.replace(b"\n", ending) + after)
    assert armour.load(path, Invite) == INVITE


@thoroughly
@given(st.data())
def test_damaged_armour_is_never_read_as_another_message(saved, data):
    path, text = saved
    at, letter = data.draw(st.integers(0, len(text))), data.draw(st.sampled_from([b"A", b"z", b"0", b"="]))
    path.write_bytes(data.draw(damaged(text) | st.just(text[:at] + letter + text[at + 1 :])))
    with suppress(BadInput):
        assert armour.load(path, Invite) == INVITE


def test_overlong_or_endless_armour_is_refused_under_a_cap_on_memory(tmp_path):
    (tmp_path / "huge").touch()
    os.truncate(tmp_path / "huge", 2 << 30)
    script = """
import pathlib, resource, psutil, pytest
from fl_core.messages import armour
from fl_core.base import errors
from fl_core.messages.generated import node_pb2
resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + (64 << 20),) * 2)
for kind, path in [(node_pb2.ProbeFile, "huge"), (node_pb2.Invite, "huge"), (node_pb2.Invite, "/dev/zero")]:
    with pytest.raises(errors.BadInput, match="the limit is"):
        armour.load(pathlib.Path(path), kind)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@thoroughly
@given(statements, st.data())
def test_message_has_exactly_one_encoding_that_decodes(statement, data):
    encoded = signing.encode(statement)
    assert signing.decode(pb.Statement, encoded) == statement
    other = data.draw(damaged(encoded) | statements.map(lambda more: encoded + signing.encode(more)))
    with suppress(signing.BadMessage):
        read = signing.decode(pb.Statement, other)
        rebuilt = pb.Statement(**{field.name: value for field, value in read.ListFields()})
        assert signing.encode(rebuilt) == other


@thoroughly
@given(st.integers(3, 15), st.binary(max_size=100))
def test_unknown_field_cannot_ride_inside_a_message(number, text):
    inner = bytes([number << 3 | 2, len(text)]) + text
    filing = pb.Filing(notice=pb.Signed.FromString(inner))
    with pytest.raises(signing.BadMessage):
        signing.decode(pb.Filing, signing.encode(filing))


@thoroughly
@given(st.sampled_from(sorted(pb.DESCRIPTOR.message_types_by_name)), st.binary())
def test_any_bytes_as_any_record_raise_nothing_but_bad_message(name, encoded):
    with suppress(signing.BadMessage):
        assert signing.encode(signing.decode(getattr(pb, name), encoded)) == encoded


@st.composite
def arrays(draw):
    dtype = draw(st.sampled_from(list(tensor_file.DTYPES.values())))
    shape = draw(st.lists(st.integers(0, 3), max_size=3))
    size = int(np.prod(shape)) * dtype.itemsize
    return np.frombuffer(draw(st.binary(min_size=size, max_size=size)), dtype).reshape(shape)


@thoroughly
@given(st.dictionaries(st.text().filter(lambda name: name != "__metadata__"), arrays(), max_size=4))
def test_any_tensors_come_back_bit_for_bit(weights):
    file = tensor_file.encode(weights, SALT)
    read = tensor_file.decode(file, layout_of(weights)).tensors
    assert len(file) <= tensor_file.max_file_size(layout_of(weights))
    assert {name: (each.dtype, each.shape, each.tobytes()) for name, each in read.items()} == {
        name: (each.dtype, each.shape, each.tobytes()) for name, each in weights.items()
    }


@st.composite
def with_another_header(draw, file):
    end = 8 + int.from_bytes(file[:8], "little")
    header = json.loads(file[8:end])
    entry = draw(st.sampled_from([header, *header.values()]))
    spans = st.integers(-8, 32).flatmap(lambda at: st.sampled_from([[at, at + size] for size in (0, 8, 16)]))
    entry[draw(st.sampled_from([*entry, "more"]))] = draw(anything | spans)
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + file[end:]


@thoroughly
@given(damaged(tensor_file.encode(WEIGHTS, SALT)) | with_another_header(tensor_file.encode(WEIGHTS, SALT)))
def test_tensor_file_is_refused_by_both_readers_or_read_as_safetensors_reads_it(file):
    try:
        read = tensor_file.decode(file, layout_of(WEIGHTS)).tensors
    except tensor_file.MalformedTensors:
        with pytest.raises(tensor_file.MalformedTensors):
            tensor_file.check(io.BytesIO(file), layout_of(WEIGHTS))
    else:
        tensor_file.check(io.BytesIO(file), layout_of(WEIGHTS))
        theirs = {name: bytes(each["data"]) for name, each in safetensors.deserialize(file)}
        assert {name: each.tobytes() for name, each in read.items()} == theirs


@pytest.mark.parametrize(
    ("count", "name", "dtype", "length", "message"),
    [
        (tensor_file.MAX_TENSORS + 1, "w", "F32", 1, "20,001 tensors; the limit is 20,000"),
        (1, "w", "BF16", 2**30 + 1, "an update to this model takes 4,294,967,300 bytes"),
        (5, "w" * 2**20, "F32", 1, "names and shapes"),
    ],
    ids=["tensors", "data", "header"],
)
def test_model_past_a_limit_is_refused(count, name, dtype, length, message):
    layout = tuple(TensorSpec(f"{name}{number}", dtype, (length,), "parameter") for number in range(count))
    with pytest.raises(BadInput, match=message):
        tensor_file.require_within_limits(layout)
    tensor_file.require_within_limits(layout[:-2])


@pytest.fixture(scope="module")
def envelope(tmp_path_factory):
    ledger = open_notebook(Consortium.create(tmp_path_factory.mktemp("blocks"), "embedded"))
    ledger.submit("add", b"key")
    *_, block = ledger.blocks(0)
    ledger.close()
    return block.data.data[0]


@settings(thoroughly, max_examples=1000)
@given(st.data())
def test_damaged_transaction_is_malformed_or_keeps_its_call_and_both_readers_agree_on_its_writes(envelope, data):
    changed = data.draw(damaged(envelope))
    block = common.Block(header={"number": 1}, data={"data": [changed]}, metadata={"metadata": [b"", b"", b"\0"]})
    with suppress(blocks.Malformed):
        list(blocks.committed_writes(block))
    try:
        read = blocks.parse_transaction(changed)
    except blocks.Malformed:
        return
    original = blocks.parse_transaction(envelope)
    assert (read.tx_id, read.time_ms, read.creator) == (original.tx_id, original.time_ms, original.creator)
    assert (read.function, read.argument) == ("add", b"key")
    assert read.writes == dict(blocks.committed_writes(block))


@thoroughly
@given(st.integers(0, 2**64 - 1), st.binary(max_size=300), st.binary(max_size=300))
def test_block_header_is_the_der_that_another_library_writes(number, previous, data):
    @asn1.sequence
    class Header:
        number: int
        previous: bytes
        data: bytes

    ours = blocks.header_bytes(common.BlockHeader(number=number, previous_hash=previous, data_hash=data))
    assert ours == asn1.encode_der(Header(number=number, previous=previous, data=data))
