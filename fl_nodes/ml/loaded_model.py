"""The federation's model as a PyTorch module on one of this machine's devices."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from fl_core.base.errors import BadInput
from fl_core.messages.generated import records_pb2 as pb
from fl_core.tensors import tensor_file
from fl_core.tensors.definition import layout_in
from fl_nodes import user_code
from fl_nodes.data import Examples
from fl_nodes.ml import devices, models, training_loop


class LoadedModel:
    """The federation's model as a PyTorch module on one device."""

    def __init__(self, definition: pb.Definition, device: str, model: str = "") -> None:
        """Builds the module. `model` is this machine's file.py:function; the definition can name only a built-in."""
        self.definition, self.layout, self.code = definition, layout_in(definition), model
        self.device = devices.pick_device(device)
        if not model and not definition.model:
            raise BadInput(
                "this federation's model is not built in. Get its code from the operator, read it, "
                "and name it with --model file.py:function"
            )
        build = models.build_own if model else models.build
        module = build(model or definition.model, definition.input_shape, len(definition.classes))
        models.require_tensors(module, definition, model or f"this release's {definition.model}")
        devices.fit_threads(module, math.prod(definition.input_shape))
        with self.running("moving the model to its device"):
            self.module = module.to(self.device)

    @contextmanager
    def running(self, doing: str) -> Iterator[None]:
        """Turns a failure of the user's code, or of the device's memory, into an error that names the activity."""
        with user_code.blamed(doing), devices.room_on(self.device):
            yield

    def load(self, model: bytes) -> models.Weights:
        """Loads a model's file into the module, and returns its weights."""
        weights = tensor_file.decode(model, self.layout).tensors
        models.load_weights(self.module, weights)
        return weights

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        with self.running("running the model"):
            return training_loop.logits(self.module, inputs)

    def predict(self, inputs: np.ndarray) -> list[int]:
        return self.logits(inputs).argmax(axis=1).tolist()

    def accuracy(self, model: bytes, examples: Examples) -> float:
        self.load(model)
        with self.running("running the model"):
            return training_loop.evaluate(self.module, examples).accuracy
