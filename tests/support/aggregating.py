"""A round's files in a folder, without a ledger."""

import hashlib

import ml_dtypes
import numpy as np
from support.tensor_files import SALT, layout_of

from chaincode.aggregation.combine import Contribution, aggregate, correct
from chaincode.aggregation.rules import RULE_NAMED
from fl_core.store.api import FolderStore
from fl_core.tensors.tensor_file import DTYPES, decode, encode, update_layout

MIXED = {
    "a": np.float16([1, 2, 3]),
    "b": np.linspace(-1, 1, 35, dtype=np.float32).reshape(5, 7),
    "c": np.array(4),
    "d": np.ones(9, ml_dtypes.bfloat16),
    "e": np.zeros((0, 2), np.float32),
    "f": np.float64([0.1, 0.2]),
    "g": np.int8([1, 2, 3]),
}


class Round:
    def __init__(self, folder, base, **roles):
        self.store = FolderStore(folder)
        self.layout = layout_of(base, **roles)
        self.base = self.store.put(encode(base, SALT))
        self.contributions = []
        self.random = np.random.default_rng(0)

    def add_file(self, file, weight=1):
        # Not through the store, which would sync thousands of files.
        digest = hashlib.sha256(file).digest()
        self.path(digest).write_bytes(file)
        self.contributions.append(Contribution(digest, weight))
        return digest

    def add(self, weight=1, write=encode, **values):
        """An update with these values, and random ones for the other tensors."""
        update = {
            spec.name: np.array(
                values[spec.name] if spec.name in values else self.random.integers(-999, 999, spec.shape) / 97,
                DTYPES[spec.dtype],
            )
            for spec in update_layout(self.layout)
        }
        return self.add_file(write(update, self.random.bytes(32)), weight)

    def path(self, digest):
        return self.store.folder / digest.hex()

    def aggregate(self, contributions=None, context=b"round", rule="fedavg", **options):
        given = self.contributions if contributions is None else contributions
        return aggregate(self.store, self.layout, self.base, given, context=context, rule=RULE_NAMED[rule], **options)

    def correct(self, terms, context=b"request", **options):
        return correct(self.store, self.layout, self.base, terms, context=context, **options)

    def tensors(self, digest=None):
        return decode(self.store.read(digest or self.aggregate().model), self.layout).tensors
