"""Times a round's model, accumulator and proofs by the number of clients, as in the MPFL paper's Figures 3 and 4.

The updates differ only in their salts, since no step's time depends on what was learnt. They are real files in a real
store.
"""

import hashlib
import os
import statistics
import tempfile
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from chaincode.aggregation.combine import Contribution, aggregate
from chaincode.crypto import accumulator
from fl_core.store.api import open_store
from fl_core.tensors import tensor_file
from fl_nodes.ml import models


@dataclass(frozen=True)
class Workload:
    """Names the model that one figure is timed on."""

    title: str
    model: str
    input_shape: tuple[int, ...]


TASKS = {
    "mpfl-figure-3": Workload("Latency with the one-layer network for Fashion-MNIST", "mlp", (1, 28, 28)),
    "mpfl-figure-4": Workload("Latency with MobileNetV2 for CIFAR-10", "mobilenet_v2", (3, 32, 32)),
}
CLAIM = (
    "hashing takes longest, the accumulator and the proofs take a few milliseconds, "
    "and verifying takes about 20 ms at any size"
)


def measure(task: Workload, clients: int, repeats: int) -> dict[str, float]:
    """Returns the median seconds of each step."""
    module = models.build(task.model, task.input_shape, 10, seed=0)
    layout, weights = models.layout_of(module), models.weights_of(module)
    moved = models.weights_of(models.build(task.model, task.input_shape, 10, seed=1))
    update = tensor_file.difference(moved, weights, layout)
    with tempfile.TemporaryDirectory(prefix="latencies-") as folder:
        store = open_store(Path(folder))
        base = store.put(tensor_file.encode(weights, os.urandom(32)))
        digests = [store.put(tensor_file.encode(update, os.urandom(32))) for _ in range(clients)]
        contributions, contents = [Contribution(digest, 1) for digest in digests], store.read(digests[0])
        value = accumulator.bucket_value(accumulator.accumulate(digests), digests[0])
        (witness,) = accumulator.witnesses(digests, digests[:1])
        steps: dict[str, Callable[[], object]] = {
            "hashing alone, one core": lambda: [hashlib.sha256(contents).digest() for _ in digests],
            "model, hashing included": lambda: aggregate(
                store, layout, base, contributions, context=b"", publish=False
            ),
            "accumulator": lambda: accumulator.accumulate(digests),
            "all proofs": lambda: accumulator.witnesses(digests, digests),
            "verifying one": lambda: accumulator.verify_member(value, digests[0], witness),
        }
        return {name: statistics.median(timeit.repeat(step, number=1, repeat=repeats)) for name, step in steps.items()}
