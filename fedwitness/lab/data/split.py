"""Divides one data set among sites, evenly or with each class in Dirichlet proportions."""

import heapq
import math
from pathlib import Path

import numpy as np

from fedwitness.lab.data.raw import open_part
from fl_core.base.errors import BadInput
from fl_nodes.data import has_test


def shares(labels: np.ndarray, sites: int, *, dirichlet: float | None, seed: int) -> list[np.ndarray]:
    """Returns each site's indices, in random order. Every example goes to one site, and no site is empty."""
    labels = np.asarray(labels)
    if not 1 <= sites <= len(labels):
        raise BadInput(
            f"Cannot divide {len(labels):,} examples among {sites} sites. Ask for 1 to {len(labels):,} sites."
        )
    if dirichlet is not None and not 0 < dirichlet < math.inf:
        raise BadInput(f"The Dirichlet concentration is {dirichlet}. Give a number above 0, such as 0.9.")
    if seed < 0:
        raise BadInput(f"The seed is {seed}. Give a whole number from 0 up.")
    random = np.random.default_rng(seed)
    order = random.permutation(len(labels))
    if dirichlet is None:
        return np.array_split(order, sites)
    owners = np.empty(len(labels), np.int64)
    for label in np.unique(labels):
        members = labels[order] == label
        owners[members] = random.choice(sites, members.sum(), p=random.dirichlet([dirichlet] * sites))
    parts = np.split(order[owners.argsort(kind="stable")], np.bincount(owners, minlength=sites).cumsum()[:-1])
    largest = [(-len(part), site) for site, part in enumerate(parts)]
    heapq.heapify(largest)
    for empty in [site for site, part in enumerate(parts) if not len(part)]:
        size, donor = largest[0]
        heapq.heapreplace(largest, (size + 1, donor))
        parts[empty], parts[donor] = parts[donor][:1], parts[donor][1:]
    return parts


def split(
    source: Path,
    out: Path,
    sites: int,
    *,
    dirichlet: float | None,
    seed: int,
    limit: int | None = None,
    label_column: str = "label",
    label_pattern: str = "",
) -> list[Path]:
    """Write out/site1..N, each with at most `limit` examples, and return those folders.

    The source's test part, if it has one, goes to out/test. Arrays stay arrays, a table of numbers becomes
    train.csv, and images or recordings are copied into a folder for each class.
    """
    if limit is not None and limit < 1:
        raise BadInput(f"The limit is {limit} examples a site. Give 1 or more.")
    train = open_part(source, "train", label_column, label_pattern)
    test = open_part(source, "test", label_column, label_pattern) if has_test(source) else None
    divided = shares(train.labels, sites, dirichlet=dirichlet, seed=seed)
    folders = [out / f"site{number}" for number in range(1, sites + 1)]
    try:
        for folder in [*folders, out / "test"]:
            if folder.exists():
                raise BadInput(f"{folder} already exists. Remove it, or write to another folder.")
        for folder, share in zip(folders, divided, strict=True):
            train.write(folder, share[:limit])
        if test:
            test.write(out / "test", np.arange(len(test.labels)))
    except OSError as error:
        raise BadInput(f"Cannot write in {out}: {error.strerror}: {error.filename}.") from error
    return folders
