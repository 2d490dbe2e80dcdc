"""Reads the federation's definition file, which says what is trained, on which classes, and how."""

from typing import cast

from fl_core.messages.generated.records_pb2 import Definition
from fl_core.messages.signing import decode
from fl_core.store.api import Store
from fl_core.tensors.layout import Layout, Role, TensorSpec


def read_definition(store: Store, digest: bytes) -> Definition:
    return decode(Definition, store.read(digest))


def layout_in(definition: Definition) -> Layout:
    return tuple(TensorSpec(t.name, t.dtype, tuple(t.shape), cast(Role, t.role)) for t in definition.tensors)
