"""Times FedAvg, with its hashing and checks, beside SHA-256 alone over the same files on the same cores.

python benchmarks/aggregation.py [--updates 100] [--parameters 2270794]
"""

import hashlib
import os
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import click
import numpy as np

from chaincode.aggregation import Contribution, aggregate
from wire.layout import Layout, TensorSpec
from wire.store import FolderStore
from wire.tensors import SALT_SIZE, encode


def even_layout(parameters: int, tensors: int) -> Layout:
    size, extra = divmod(parameters, tensors)
    return tuple(TensorSpec(f"layer{i:04}", "F32", (size + (i < extra),), "parameter") for i in range(tensors))


def best_times(works: dict[str, Callable[[], object]], repeats: int) -> dict[str, tuple[float, float]]:
    """The least wall and processor seconds of each. They take turns, so a busy spell hits them alike."""
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in works}
    for _ in range(repeats):
        for name, work in works.items():
            wall, processor = time.perf_counter(), time.process_time()
            work()
            runs[name].append((time.perf_counter() - wall, time.process_time() - processor))
    return {name: (min(w for w, _ in times), min(p for _, p in times)) for name, times in runs.items()}


@click.command(help=__doc__)
@click.option("--updates", type=click.IntRange(1), default=100, show_default=True)
@click.option("--parameters", type=click.IntRange(1), default=2_270_794, show_default=True)
@click.option("--tensors", type=click.IntRange(1), default=158, show_default=True)
@click.option("--repeats", type=click.IntRange(1), default=5, show_default=True)
def main(updates: int, parameters: int, tensors: int, repeats: int) -> None:
    layout, random = even_layout(parameters, tensors), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        store = FolderStore(folder)

        def random_file() -> bytes:
            values = {spec.name: random.random(spec.shape, np.float32) for spec in layout}
            return store.put(encode(values, random.bytes(SALT_SIZE)))

        base = random_file()
        contributions = [Contribution(random_file(), int(random.integers(1, 6000))) for _ in range(updates)]

        def hash_file(digest: bytes) -> None:
            with store.open(digest) as view:
                hashlib.sha256(view)

        def hash_all() -> None:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(hash_file, [base, *(each.digest for each in contributions)]))

        def fedavg() -> None:
            aggregate(store, layout, base, contributions, context=b"benchmark", publish=False)

        times = best_times({"SHA-256 alone": hash_all, "FedAvg": fedavg}, repeats)
        tracemalloc.start()
        fedavg()
        _, peak = tracemalloc.get_traced_memory()

    click.echo(f"{updates:,} updates of {parameters:,} parameters, {os.cpu_count()} cores, best of {repeats}")
    hash_wall, hash_processor = times["SHA-256 alone"]
    for name, (wall, processor) in times.items():
        click.echo(
            f"{name:14} {wall * 1000:7.0f} ms ({wall / hash_wall:.2f}x)"
            f" {processor * 1000:7.0f} ms of processor time ({processor / hash_processor:.2f}x)"
        )
    click.echo(f"FedAvg allocated {peak / 1e6:.1f} MB at most")


if __name__ == "__main__":
    main()
