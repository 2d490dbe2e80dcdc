"""The built-in models. Each is made from the shape of an input and the number of classes.

The image models are torchvision's, which is imported only for them because it takes seconds. Up to
`SMALL_SIDE` pixels they shrink an image less at first, as is usual for CIFAR-10.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import nn

from fl_core.base.errors import BadInput

SMALL_SIDE = 64


class Mlp(nn.Module):
    """A perceptron with one hidden layer of 128 units."""

    def __init__(self, input_shape: Sequence[int], classes: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(math.prod(input_shape), 128)
        self.head = nn.Linear(128, classes)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.head(self.hidden(inputs.flatten(1)).relu())


class LeNet5(nn.Module):
    """The convolutional network of LeCun et al. (1998), with ReLU and max-pooling."""

    def __init__(self, input_shape: Sequence[int], classes: int) -> None:
        super().__init__()
        channels, *sides = _image("lenet5", input_shape, least=12)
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


class Lstm(nn.Module):
    """The A2E paper's LSTM128, over the frames of [coefficients, frames].

    The paper gives only its width. Its outputs are averaged here, so that silence after a word does not bury it.
    """

    def __init__(self, input_shape: Sequence[int], classes: int) -> None:
        super().__init__()
        if len(input_shape) < 2:
            raise BadInput(
                f"lstm takes sequences, as [coefficients, frames], but input_shape is {list(input_shape)}. "
                "Change input_shape, or use the model mlp."
            )
        self.lstm = nn.LSTM(math.prod(input_shape[:-1]), 128, batch_first=True)
        self.head = nn.Linear(128, classes)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.head(self.lstm(inputs.flatten(1, -2).transpose(1, 2))[0].mean(dim=1))


def resnet(name: str, input_shape: Sequence[int], classes: int) -> nn.Module:
    """Returns torchvision's ResNet of that name, with a first layer that fits the input."""
    from torchvision.models import get_model

    channels, *sides = _image(name, input_shape)
    module = get_model(name, num_classes=classes)
    if max(sides) <= SMALL_SIDE:
        module.conv1, module.maxpool = _stem(channels, 64, kernel=3, stride=1), nn.Identity()
    else:
        module.conv1 = _stem(channels, 64, kernel=7, stride=2)
    return module


def mobilenet_v2(input_shape: Sequence[int], classes: int) -> nn.Module:
    """Returns torchvision's MobileNetV2, with a first layer that fits the input."""
    from torchvision.models import mobilenet_v2

    channels, *sides = _image("mobilenet_v2", input_shape)
    small = max(sides) <= SMALL_SIDE
    module = mobilenet_v2(num_classes=classes)
    module.features[0][0] = _stem(channels, 32, kernel=3, stride=1 if small else 2)
    if small:
        module.features[2].conv[1][0].stride = (1, 1)
    return module


def vgg13(input_shape: Sequence[int], classes: int) -> nn.Module:
    """Returns VGG-13 with BatchNorm.

    A small image ends as one pixel, so one layer stands for the 120 million weights of three.
    """
    from torchvision.models import vgg

    channels, *sides = _image("vgg13", input_shape)
    features = vgg.make_layers(vgg.cfgs["B"], batch_norm=True)
    features[0] = nn.Conv2d(channels, 64, 3, padding=1)
    for layer in features:
        if isinstance(layer, nn.MaxPool2d):
            layer.ceil_mode = True  # or five halvings leave nothing of 28 pixels
    if max(sides) > SMALL_SIDE:
        return vgg.VGG(features, classes)
    module = nn.Sequential()
    module.features, module.pool, module.flatten = features, nn.AdaptiveAvgPool2d(1), nn.Flatten()
    module.classifier = nn.Linear(512, classes)
    return module


def _image(name: str, input_shape: Sequence[int], least: int = 1) -> Sequence[int]:
    """Returns the shape, or refuses it if it is not that of a large enough image."""
    if len(input_shape) != 3 or min(input_shape[1:]) < least:
        size = f" of at least {least}x{least}" if least > 1 else ""
        raise BadInput(
            f"{name} takes images{size}, as [channels, height, width], but input_shape is "
            f"{list(input_shape)}. Change input_shape, or use the model mlp."
        )
    return input_shape


def _stem(channels: int, width: int, *, kernel: int, stride: int) -> nn.Conv2d:
    layer = nn.Conv2d(channels, width, kernel, stride, padding=kernel // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return layer


BUILT_IN: dict[str, Callable[[Sequence[int], int], nn.Module]] = {
    "mlp": Mlp,
    "lenet5": LeNet5,
    "lstm": Lstm,
    "mobilenet_v2": mobilenet_v2,
    "resnet18": partial(resnet, "resnet18"),
    "resnet34": partial(resnet, "resnet34"),
    "vgg13": vgg13,
}
