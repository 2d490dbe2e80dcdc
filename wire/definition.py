"""Reads the federation's definition file, which says what is trained, on which classes, and how."""

from typing import cast

from wire.layout import Layout, Role, TensorSpec
from wire.records_pb2 import Definition
from wire.signing import decode
from wire.store import Store


def read_definition(store: Store, digest: bytes) -> Definition:
    return decode(Definition, store.read(digest))


def layout_in(definition: Definition) -> Layout:
    return tuple(TensorSpec(t.name, t.dtype, tuple(t.shape), cast(Role, t.role)) for t in definition.tensors)
