"""Labelled examples held in memory, whatever format they came from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

Part = Literal["train", "test"]
Indices = Sequence[int] | np.ndarray | torch.Tensor | slice


@dataclass(frozen=True, eq=False)
class Examples:
    # [count, *input_shape]: uint8 pixels, which take a quarter of the memory, or floats ready for the model
    inputs: torch.Tensor
    labels: torch.Tensor  # [count], int64: positions in the federation's class list

    def __len__(self) -> int:
        return len(self.labels)

    def subset(self, indices: Indices) -> "Examples":
        if isinstance(indices, slice):
            return Examples(self.inputs[indices], self.labels[indices])
        if not isinstance(indices, torch.Tensor):
            indices = torch.from_numpy(np.array(indices, dtype=np.int64))
        rows = indices.to(self.inputs.device)
        return Examples(self.inputs.index_select(0, rows), self.labels.index_select(0, rows))

    def to(self, device: torch.device | str) -> "Examples":
        return Examples(self.inputs.to(device), self.labels.to(device))

    def batch(self, indices: Indices) -> tuple[torch.Tensor, torch.Tensor]:
        """Float32 inputs as the model takes them, with pixels in [0, 1], and their labels."""
        chosen = self.subset(indices)
        if chosen.inputs.dtype == torch.uint8:
            return chosen.inputs.float().div_(255), chosen.labels
        return chosen.inputs.float(), chosen.labels

    def fingerprints(self) -> list[bytes]:
        """A hash of each record's input. The label is left out, so a relabelled record is still known."""
        records = self.inputs.cpu().numpy()
        return [hashlib.sha256(b"fedwitness record\0" + record.tobytes()).digest() for record in records]
