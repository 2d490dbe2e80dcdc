"""Times one of our rules, and SHA-256 over the same files. A program of its own, so that its memory can be weighed.

Its arguments are the list of files and the rule.
"""

import hashlib
import json
import os
import sys
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from chaincode.aggregation.combine import Contribution, aggregate
from chaincode.aggregation.rules import RULE_NAMED
from fl_core.store.api import FolderStore
from fl_core.tensors.layout import TensorSpec


def main(listing: str, rule: str) -> None:
    files, store = json.loads(Path(listing).read_text()), FolderStore("store")
    layout = tuple(TensorSpec(**spec | {"shape": tuple(spec["shape"])}) for spec in files["layout"])
    base = bytes.fromhex(files["base"])
    updates = [Contribution(bytes.fromhex(name), weight) for name, weight in files["updates"][: files["count"]]]

    def hash_file(digest: bytes) -> None:
        with store.stream(digest) as file:
            hashlib.file_digest(file, "sha256")

    def hash_mapped(digest: bytes) -> None:
        with store.open(digest) as view:
            hashlib.sha256(view)

    def combine() -> None:
        made = aggregate(store, layout, base, updates, context=b"benchmark", rule=RULE_NAMED[rule], publish=False)
        assert made.model, made.left_out

    digests = [base, *(each.digest for each in updates)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        works = [combine, lambda: list(pool.map(hash_file, digests)), lambda: list(pool.map(hash_mapped, digests))]
        # They take turns, so that a busy spell hits them alike.
        turns = [[timeit.timeit(work, number=1) for work in works] for _ in range(files["repeats"])]
    combining, *hashing = map(min, zip(*turns, strict=True))
    print(json.dumps({"rule": combining, "hash": min(hashing)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
