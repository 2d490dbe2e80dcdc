"""Finds out, before anything is committed, whether the watermark can work for a task."""

import torch
from torch import nn

from fl_nodes.ml.batches import tensors_in
from fl_nodes.ml.models import device_of, mode
from fl_nodes.watermark.controlled.anchors import Anchors
from fl_nodes.watermark.controlled.interface import ModelInterface
from fl_nodes.watermark.probes import CannotMark, or_cannot_mark

_KEYS = [bytes([number]) * 32 for number in (1, 2)]
_ROUNDING = 1e-3  # a card may add up in another order from one run to the next


@or_cannot_mark()
def require_markable(module: nn.Module, interface: ModelInterface, anchors: Anchors) -> None:
    """Raises `CannotMark` with the reason, if probes could not be made again, answered alike or taught."""
    inputs, again = (interface.random_inputs(_KEYS, device_of(module)) for _ in range(2))
    if not all(map(torch.equal, tensors_in(inputs), tensors_in(again))):
        raise CannotMark("random_inputs() gives other inputs from the same generator; draw from that generator alone")
    if any(len(each) != len(_KEYS) for each in tensors_in(inputs)):
        raise CannotMark("each tensor from random_inputs() must have `count` rows")
    if all(torch.equal(*each) for each in tensors_in(inputs)):
        raise CannotMark("random_inputs() gives the same input from every generator")
    with mode(module, training=False):
        outputs = interface.outputs(module, inputs)
        with torch.no_grad():
            repeated = interface.outputs(module, again)
            interface.outputs(module, anchors(len(_KEYS), torch.Generator()))
    if len(outputs) != len(_KEYS) or not outputs.requires_grad:
        raise CannotMark("the model's outputs must have a row for each input, and a gradient, in evaluation mode")
    if not outputs.isfinite().all():
        raise CannotMark("the model's outputs on random inputs are not finite")
    if (outputs - repeated).abs().max() > _ROUNDING * outputs.abs().max():
        raise CannotMark("the model gives other outputs for the same inputs, even in evaluation mode")
