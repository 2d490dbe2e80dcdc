"""Builds a model, built in or the user's own, and copies any module's tensors to and from named arrays.

Tensors keep their type and shape both ways. Tied weights are listed under each of their names, and stay tied because
loading copies into the module's own storage. Tensors that are named as `frozen` are left out.
"""

import hashlib
import inspect
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import asdict

import ml_dtypes
import numpy as np
import torch
from torch import nn

from fl_core.base.errors import BadInput
from fl_core.messages.generated.records_pb2 import Definition
from fl_core.tensors.layout import Layout, Role, TensorSpec
from fl_nodes import user_code
from fl_nodes.ml.architectures import BUILT_IN, LeNet5, Mlp

Weights = dict[str, np.ndarray]
CPU = torch.device("cpu")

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


def build(name: str, input_shape: Sequence[int], classes: int, seed: int | None = None) -> nn.Module:
    """Builds a built-in model, and never runs other code. The same seed gives the same weights."""
    if name not in BUILT_IN:
        raise BadInput(
            f"There is no built-in model named {name!r:.80}. Choose one of: {', '.join(BUILT_IN)}; "
            "or upgrade fedwitness, if the federation's is newer."
        )
    with seeded(CPU, seed):
        module = BUILT_IN[name](input_shape, classes)
    if isinstance(module, Mlp | LeNet5):  # with no BatchNorm, they learn much sooner from He's initialisation
        generator = None if seed is None else torch.Generator().manual_seed(seed % 2**64)
        for layer in module.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu", generator=generator)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
    return module


def build_own(code: str, input_shape: Sequence[int], classes: int, seed: int | None = None) -> nn.Module:
    """Builds a model by this machine's file.py:function, which is given whichever of these arguments it names."""
    function = user_code.load(code)
    offered = {"input_shape": tuple(input_shape), "classes": classes, "num_classes": classes}
    with user_code.blamed(f"calling {code}"), seeded(CPU, seed):
        named = inspect.signature(function).parameters
        module = function(**{name: value for name, value in offered.items() if name in named})
    if not isinstance(module, nn.Module):
        raise BadInput(f"{code} returned {type(module).__name__}. It should return a torch.nn.Module.")
    first = next(module.parameters(), None)
    if first is None:
        raise BadInput(f"The model from {code} has no parameters, so it cannot learn.")
    # This also gives lazy layers their shapes.
    running = user_code.blamed(f"running the model on inputs of shape {[2, *input_shape]}")
    with running, torch.no_grad(), mode(module, training=False), seeded(first.device, seed):
        outputs = module(torch.zeros(2, *input_shape, device=first.device, dtype=first.dtype))
    found = list(outputs.shape) if isinstance(outputs, torch.Tensor) else type(outputs).__name__
    if found != [2, classes]:
        raise BadInput(
            f"For two inputs the model from {code} returns {found}. It should return a tensor of shape "
            f"{[2, classes]}: a logit for each of the federation's classes."
        )
    return module


def device_of(module: nn.Module) -> torch.device:
    return next(module.parameters()).device


@contextmanager
def seeded(device: torch.device, seed: int | None) -> Iterator[None]:
    """Seeds the process's generator, which initialisers and dropout draw from, and puts it back afterwards."""
    if seed is None:
        yield
        return
    generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    before = generator.get_state()
    generator.manual_seed(seed % 2**64)
    try:
        yield
    finally:
        generator.set_state(before)


@contextmanager
def mode(module: nn.Module, *, training: bool) -> Iterator[None]:
    """Sets training or evaluation mode, and afterwards gives each layer its own back."""
    before = [(layer, layer.training) for layer in module.modules()]
    module.train(training)
    try:
        yield
    finally:
        for layer, was_training in before:
            layer.training = was_training


def tensors_of(module: nn.Module, frozen: Set[str] = frozenset()) -> list[Definition.Tensor]:
    state = module.state_dict(keep_vars=True)
    first_names: dict[int, str] = {}
    described = []
    for spec in layout_of(module, frozen):
        first = first_names.setdefault(id(state[spec.name]), spec.name)
        described.append(Definition.Tensor(**asdict(spec), tied_to="" if first == spec.name else first))
    return described


def require_tensors(module: nn.Module, definition: Definition, source: str, frozen: Set[str] = frozenset()) -> None:
    """Refuses a module that does not have exactly the federation's tensors, in any order."""
    sides = tensors_of(module, frozen), definition.tensors
    own, wanted = ({each.name: _describe(each) for each in side} for side in sides)
    faults = [
        f"{name} is {own.get(name, 'absent')} here but {wanted.get(name, 'absent')} in the federation"
        for name in sorted(own.keys() | wanted.keys())
        if own.get(name) != wanted.get(name)
    ]
    if faults:
        more = f"; and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise BadInput(f"{source} does not have the federation's tensors: {'; '.join(faults[:3])}{more}")


def _describe(tensor: Definition.Tensor) -> str:
    tie = f" tied to {tensor.tied_to}" if tensor.tied_to else ""
    return f"a {tensor.role} {tensor.dtype}{list(tensor.shape)}{tie}"


def digest_of(module: nn.Module, frozen: Set[str]) -> bytes:
    """Returns the SHA-256 of the frozen tensors' names, types, shapes and values, or nothing if there are none."""
    parameters, digest = dict(module.named_parameters(remove_duplicate=False)), hashlib.sha256()
    for name in sorted(frozen):
        tensor = parameters[name].detach()
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}\n".encode())
        digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.digest() if frozen else b""


def _exchanged(module: nn.Module, frozen: Set[str]) -> dict[str, torch.Tensor]:
    return {name: tensor for name, tensor in module.state_dict().items() if name not in frozen}


def layout_of(module: nn.Module, frozen: Set[str] = frozenset()) -> Layout:
    parameters = dict(module.named_parameters(remove_duplicate=False))
    specs = []
    for name, tensor in sorted(_exchanged(module, frozen).items()):
        kind = getattr(tensor, "dtype", type(tensor).__name__)
        if kind not in _DTYPE_NAMES:
            raise BadInput(
                f"The model's tensor {name} has the type {kind}, which a federation cannot average. "
                "Use real floating-point or integer tensors."
            )
        role: Role = "parameter" if name in parameters else "variance" if name.endswith("running_var") else "buffer"
        specs.append(TensorSpec(name, _DTYPE_NAMES[tensor.dtype], tuple(tensor.shape), role))
    return tuple(specs)


def weights_of(module: nn.Module, frozen: Set[str] = frozenset()) -> Weights:
    return {name: to_array(tensor) for name, tensor in _exchanged(module, frozen).items()}


def load_weights(module: nn.Module, weights: Weights, frozen: Set[str] = frozenset()) -> None:
    """Copies weights into the module by name. After a mismatch the module is unchanged."""
    own = _exchanged(module, frozen)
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
    """Returns a copy of the tensor in main memory."""
    copy = tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
    if copy.dtype == torch.bfloat16:  # NumPy has no such type of its own, so it crosses as bits
        return copy.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return copy.numpy()


def to_tensor(array: np.ndarray) -> torch.Tensor:
    """Returns a copy of the array, since PyTorch cannot share a read-only one."""
    copy = np.array(array, order="C")
    if copy.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(copy.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(copy)
