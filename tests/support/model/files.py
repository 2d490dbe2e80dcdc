"""Models and updates whose bytes say what went into them, and a store that computes on them.

A file holds no tensors. An update is made from the files that its site downloaded, and a model from the files that the
contract's job names, so whatever reaches a model by any path shows in its bytes.
"""

import hashlib
import marshal
from typing import NamedTuple

from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import records_pb2 as pb

_FAST = (pb.Round.RAPID_RETRAIN, pb.Round.CALIBRATE)
_CORRECTIONS = (pb.Round.SCALE, pb.Round.SUBTRACT)


class File(NamedTuple):
    """An update or a model. Each update is known by a serial number."""

    salt: bytes
    shares: dict[int, float]  # the updates that are added into it, and at what weight
    traces: frozenset[int]  # those, and every update that had any influence on them
    rounds: int = 0  # of training behind a model
    worth: int = 0  # the same, where a round of fast retraining may stand for two


class Store:
    """Files by digest. It is also the contract's `Work`."""

    def __init__(self):
        self.held: set[bytes] = set()
        self.ever: dict[bytes, File] = {}  # deleted files too, as a backup would have them
        self.last_deleted: list[bytes] = []

    def put(self, file):
        digest = hashlib.sha256(marshal.dumps((file.salt, file.shares, sorted(file.traces)), 2)).digest()
        self.held.add(digest)
        self.ever[digest] = file
        return digest

    def read(self, digest):
        if digest not in self.held:
            raise Refused(f"file {digest.hex()} is not in the store")
        return self.ever[digest]

    def train(self, serial, downloads):
        """Returns the update that a site makes from the models that it downloads."""
        return File(b"", {serial: 1.0}, frozenset([serial]).union(*(self.read(each).traces for each in downloads)))

    def result(self, job):
        base, inputs = self.read(job.base_model), [each for each in job.inputs if each.weight]
        left_out = [pb.LeftOut(update=each.update) for each in job.inputs if not each.weight]
        if not inputs and job.purpose not in _CORRECTIONS:
            return pb.Result(left_out=left_out)
        shares, traces, total = dict(base.shares), base.traces, sum(each.weight for each in inputs)
        for each in inputs:
            share = each.coefficient if job.purpose in _CORRECTIONS else each.weight / total
            for update in map(self.read, filter(None, [each.update, each.stored])):
                (serial,) = update.shares
                shares[serial] = shares.get(serial, 0) + share
                traces |= update.traces
        trained = int(job.purpose not in (*_CORRECTIONS, pb.Round.REOPENED))
        worth = 2 if job.purpose in _FAST else trained
        model = self.put(File(job.context, shares, traces, base.rounds + trained, base.worth + worth))
        return pb.Result(model=model, left_out=left_out)

    def require_deleted(self, digests, current_model):
        if not self.held.isdisjoint(digests):
            raise Refused("erased files are still in the store")
        self.last_deleted = digests
