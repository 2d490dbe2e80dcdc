"""Labelled examples held in memory, whatever format they came from."""

import hashlib
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch

from fl_core.base.errors import BadInput

Part = Literal["train", "test"]
Indices = Sequence[int] | np.ndarray | torch.Tensor | slice


def fingerprint(contents: bytes) -> bytes:
    return hashlib.sha256(b"fedwitness record\0" + contents).digest()


def not_erased(fingerprints: Sequence[bytes], erased: Set[bytes]) -> list[int]:
    """Returns the positions of the records that may still be used, of which there must be one."""
    kept = [index for index, each in enumerate(fingerprints) if each not in erased]
    if not kept:
        raise BadInput("every record in the data has been erased; give other --data, or run `fl-node leave`")
    return kept


@dataclass(frozen=True, eq=False)
class Examples:
    """A site's inputs and labels as tensors, with what is needed to normalise and to recognise each record."""

    inputs: torch.Tensor  # [count, *input_shape]: uint8 pixels, which take a quarter of the memory, or floats
    labels: torch.Tensor  # [count], int64: positions in the federation's class list
    # The federation's mean and standard deviation, which `batch` applies: [2, 1 or channels, 1, ...]
    normalisation: torch.Tensor | None = None
    # [count] fingerprints, where the inputs are computed from the records and may round differently next time
    origins: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def subset(self, indices: Indices) -> "Examples":
        inputs, labels = self._rows(indices)
        if self.origins is None:
            return replace(self, inputs=inputs, labels=labels)
        rows = indices if isinstance(indices, slice) else _as_tensor(indices).cpu().numpy()
        return replace(self, inputs=inputs, labels=labels, origins=self.origins[rows])

    def without(self, erased: Set[bytes]) -> "Examples":
        return self.subset(not_erased(self.fingerprints(), erased)) if erased else self

    def to(self, device: torch.device | str) -> "Examples":
        normalisation = None if self.normalisation is None else self.normalisation.to(device)
        return Examples(self.inputs.to(device), self.labels.to(device), normalisation, self.origins)

    def batch(self, indices: Indices) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns float32 inputs as the model takes them, scaled to [0, 1] and normalised, and their labels."""
        stored, labels = self._rows(indices)
        inputs = stored.float().div_(255) if stored.dtype == torch.uint8 else stored.float()
        if self.normalisation is not None:
            inputs = (inputs - self.normalisation[0]) / self.normalisation[1]
        return inputs, labels

    def fingerprints(self) -> list[bytes]:
        """Returns the hash that identifies each record. It omits the label, so a relabelled record still matches."""
        if self.origins is not None:
            return list(self.origins)
        return [fingerprint(record.tobytes()) for record in self.inputs.cpu().numpy()]

    def _rows(self, indices: Indices) -> tuple[torch.Tensor, torch.Tensor]:
        if isinstance(indices, slice):
            return self.inputs[indices], self.labels[indices]
        rows = _as_tensor(indices).to(self.inputs.device)
        return self.inputs.index_select(0, rows), self.labels.index_select(0, rows)


def _as_tensor(indices: Sequence[int] | np.ndarray | torch.Tensor) -> torch.Tensor:
    return indices if isinstance(indices, torch.Tensor) else torch.from_numpy(np.array(indices, dtype=np.int64))
