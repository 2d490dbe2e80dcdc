"""A site's examples, read from its own files. Each format has a reader in a file of its own."""

from collections.abc import Sequence
from pathlib import Path

import torch

from fl_nodes.data import idx
from fl_nodes.data.examples import Examples, Part
from fl_nodes.data.idx import write_idx

__all__ = ["Examples", "Part", "has_test", "load", "write_idx"]


def load(path: Path, input_shape: Sequence[int], classes: Sequence[str], part: Part = "train") -> Examples:
    """At least one example, all of the federation's shape and with labels in its class list, or BadInput."""
    images, labels = idx.read_for_federation(Path(path), input_shape, classes, part)
    return Examples(torch.from_numpy(images), torch.from_numpy(labels))


def has_test(path: Path) -> bool:
    return idx.has_part(Path(path), "test")
