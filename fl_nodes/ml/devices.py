"""Chooses the processor that a site trains on, its precision, and whether the data is kept there."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from fl_core.base.errors import BadInput
from fl_nodes.data import Examples

PRECISIONS = {"float32": None, "bfloat16": torch.bfloat16, "float16": torch.float16}
# The rest is for activations, and for the copy that leaving records out makes.
_SHARE_FOR_DATA = 1 / 3
# Below both, a step is too short to be worth sharing out.
_FEW_WEIGHTS = 1_000_000
_FEW_INPUTS = 4096


def pick_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if name == "cpu":
        return torch.device("cpu")
    card = re.fullmatch(r"cuda(?::(0|[1-9][0-9]*))?", name)
    if not card:
        raise BadInput(f"{name!r} is not a device. Use auto, cpu, cuda, or cuda:N for card N.")
    present = torch.cuda.device_count()
    if int(card[1] or 0) >= present:
        cards = ", ".join(f"cuda:{index}" for index in range(present)) or "no CUDA card"
        raise BadInput(f"The device {name} is absent: PyTorch sees {cards} here. Use --device auto or cpu.")
    if card[1]:
        torch.cuda.set_device(name)  # so that a bare .cuda() in the site's own code means this card
    return torch.device(name)


def is_small(module: torch.nn.Module, input_shape: Sequence[int]) -> bool:
    """Returns whether a training step is too short to be worth sharing among threads. With no shape it is not."""
    few_inputs = bool(input_shape) and math.prod(input_shape) <= _FEW_INPUTS
    return few_inputs and sum(each.numel() for each in module.parameters()) < _FEW_WEIGHTS


def fit_threads(module: torch.nn.Module, input_shape: Sequence[int]) -> None:
    """Limits PyTorch to one thread for a small model, unless OMP_NUM_THREADS is set."""
    if is_small(module, input_shape) and "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(1)


def pick_precision(name: str, device: torch.device) -> torch.dtype | None:
    """Returns the type that training's forward pass is cast to, if any. The weights keep their own."""
    # Older cards only emulate bfloat16.
    native = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    if name == "auto":
        return torch.bfloat16 if native else None
    if name == "bfloat16" and device.type == "cuda" and not native:
        raise BadInput(f"The card {device} has no bfloat16. Use --precision float16 or float32.")
    return PRECISIONS[name]


def place(examples: Examples, device: torch.device) -> Examples:
    """Moves the examples to the device if they fit. Otherwise they cross a batch at a time."""
    if device.type == "cuda" and examples.inputs.nbytes > _SHARE_FOR_DATA * torch.cuda.mem_get_info(device)[0]:
        return examples
    return examples.to(device)


@contextmanager
def room_on(device: torch.device) -> Iterator[None]:
    """Turns the device's running out of memory into an error with advice."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise BadInput(
            f"{device} has too little free memory for this model and the federation's batch size. "
            "Free the card, choose another with --device, or try --precision bfloat16."
        ) from None
