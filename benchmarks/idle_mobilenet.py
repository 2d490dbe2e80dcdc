"""A model for `--model` that has all of MobileNetV2's tensors and next to nothing to compute."""

import torch

from fl_nodes.ml.architectures import mobilenet_v2


def build() -> torch.nn.Module:
    module = mobilenet_v2((3, 32, 32), 10).requires_grad_(False)
    bias = module.get_parameter("classifier.1.bias").requires_grad_()
    module.forward = lambda inputs: bias.expand(len(inputs), -1)
    return module
