"""The built-in models, and the passage of any module's tensors to and from named arrays.

Tensors keep their type and shape both ways. Tied weights are listed under each of their names, and stay
tied because loading copies into the module's own storage.
"""

import math
from collections.abc import Callable, Sequence

import ml_dtypes
import numpy as np
import torch
from torch import nn

from wire.errors import BadInput
from wire.layout import Layout, Role, TensorSpec

Weights = dict[str, np.ndarray]

_DTYPE_NAMES = {
    torch.float64: "F64",
    torch.float32: "F32",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.int64: "I64",
    torch.int32: "I32",
    torch.int16: "I16",
    torch.int8: "I8",
    torch.uint8: "U8",
    torch.bool: "BOOL",
}


class Mlp(nn.Module):
    def __init__(self, input_shape: Sequence[int], classes: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(math.prod(input_shape), 128)
        self.head = nn.Linear(128, classes)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.head(self.hidden(inputs.flatten(1)).relu())


class LeNet5(nn.Module):
    """LeCun et al. (1998), with ReLU and max-pooling."""

    def __init__(self, input_shape: Sequence[int], classes: int) -> None:
        super().__init__()
        if len(input_shape) != 3 or min(input_shape[1:]) < 12:
            raise BadInput(
                f"lenet5 takes images of at least 12x12, as [channels, height, width], but input_shape is "
                f"{list(input_shape)}. Change input_shape, or use the model mlp."
            )
        channels, *sides = input_shape
        self.conv1 = nn.Conv2d(channels, 6, 5, padding=2)
        self.conv2 = nn.Conv2d(6, 16, 5)
        self.hidden1 = nn.Linear(16 * math.prod((side // 2 - 4) // 2 for side in sides), 120)
        self.hidden2 = nn.Linear(120, 84)
        self.head = nn.Linear(84, classes)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        # PyTorch's CPU convolution and pooling are much faster with the channels innermost.
        features = inputs.to(memory_format=torch.channels_last)
        features = nn.functional.max_pool2d(self.conv1(features), 2).relu()
        features = nn.functional.max_pool2d(self.conv2(features), 2).relu()
        return self.head(self.hidden2(self.hidden1(features.flatten(1)).relu()).relu())


BUILT_IN: dict[str, Callable[[Sequence[int], int], nn.Module]] = {"mlp": Mlp, "lenet5": LeNet5}


def build(name: str, input_shape: Sequence[int], classes: int, seed: int | None = None) -> nn.Module:
    """A built-in model on the CPU, with He's initialisation. The same seed gives the same weights."""
    if name not in BUILT_IN:
        raise BadInput(f"There is no built-in model named {name!r}. Choose one of: {', '.join(BUILT_IN)}.")
    module = BUILT_IN[name](input_shape, classes)
    generator = None if seed is None else torch.Generator().manual_seed(seed % 2**64)
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu", generator=generator)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return module


def layout_of(module: nn.Module) -> Layout:
    parameters = dict(module.named_parameters(remove_duplicate=False))
    specs = []
    for name, tensor in sorted(module.state_dict().items()):
        if tensor.dtype not in _DTYPE_NAMES:
            raise BadInput(
                f"The model's tensor {name} has the type {tensor.dtype}, which a federation cannot average. "
                "Use real floating-point or integer tensors."
            )
        role: Role = "parameter" if name in parameters else "variance" if name.endswith("running_var") else "buffer"
        specs.append(TensorSpec(name, _DTYPE_NAMES[tensor.dtype], tuple(tensor.shape), role))
    return tuple(specs)


def weights_of(module: nn.Module) -> Weights:
    return {name: to_array(tensor) for name, tensor in module.state_dict().items()}


def load_weights(module: nn.Module, weights: Weights) -> None:
    """Tensors are matched by name. After a mismatch the module is unchanged."""
    own = module.state_dict()
    for name in sorted(own.keys() | weights.keys()):
        if name not in weights:
            fault = f"the weights lack the tensor {name}"
        elif name not in own:
            fault = f"the model has no tensor {name}"
        elif own[name].shape != weights[name].shape:
            fault = f"{name} is {list(own[name].shape)} in the model, {list(weights[name].shape)} in the weights"
        else:
            continue
        raise BadInput(f"The weights do not fit this model: {fault}. Use the federation's model.")
    for name, tensor in own.items():
        tensor.copy_(to_tensor(weights[name]))


def to_array(tensor: torch.Tensor) -> np.ndarray:
    """A copy in main memory."""
    copy = tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
    if copy.dtype == torch.bfloat16:  # NumPy has no such type of its own, so it crosses as bits
        return copy.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return copy.numpy()


def to_tensor(array: np.ndarray) -> torch.Tensor:
    """A copy, since PyTorch cannot share a read-only array."""
    copy = np.array(array, order="C")
    if copy.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(copy.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(copy)
