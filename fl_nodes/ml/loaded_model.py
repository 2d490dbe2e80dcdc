"""The federation's model as a PyTorch module on one of this machine's devices."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from fl_core.base.errors import BadInput
from fl_core.messages.generated import records_pb2 as pb
from fl_core.tensors import tensor_file
from fl_core.tensors.definition import layout_in
from fl_nodes import user_code
from fl_nodes.data import Examples
from fl_nodes.ml import choosing, devices, models, training_loop
from fl_nodes.ml.batches import in_order
from fl_nodes.ml.recipe import as_figures
from fl_nodes.ml.task_data import Items


class LoadedModel:
    """The federation's model as a PyTorch module on one device."""

    def __init__(self, definition: pb.Definition, device: str, code: str = "") -> None:
        """Builds the module. `code` is this machine's task or model, since a definition can name only a built-in."""
        self.definition, self.layout, self.code = definition, layout_in(definition), code
        self.device = devices.pick_device(device)
        if not code and not definition.model and not definition.task:
            raise BadInput(
                "this federation's model is not built in. Get its code from the operator, read it, "
                "and name it with --model file.py:function"
            )
        self.task = choosing.task_of(definition, choosing.setup_naming(definition, code))
        module, self._frozen = choosing.model_of(self.task, definition)
        models.require_tensors(module, definition, code or f"this release's {definition.model}", self._frozen)
        found = models.digest_of(module, self._frozen)
        if found != definition.frozen_base:
            raise BadInput(
                f"the frozen weights that {code} builds here are not the federation's: their digest is "
                f"{found.hex()[:16] or 'none'}, not {definition.frozen_base.hex()[:16] or 'none'}. "
                "Use the same base model, revision and number type as the operator"
            )
        devices.fit_threads(module, definition.input_shape)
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
        models.load_weights(self.module, weights, self._frozen)
        return weights

    def trained_weights(self) -> models.Weights:
        """Returns the tensors that are exchanged. It refuses a change in the rest, which no erasure would undo."""
        if models.digest_of(self.module, self._frozen) != self.definition.frozen_base:
            raise BadInput(
                "training changed a frozen parameter. Those are never exchanged or rolled back, so in the task's "
                "model() let every parameter that will change require a gradient, or make it a buffer"
            )
        return models.weights_of(self.module, self._frozen)

    def score(self, model: bytes, examples: Examples | Items, workers: int = 0) -> dict[str, float]:
        """Returns the task's figures for a model's file on some examples."""
        self.load(model)
        with self.running("scoring the model"), models.mode(self.module, training=False), torch.no_grad():
            if isinstance(examples, Examples):
                return training_loop.PLAIN.score(self.module, examples)
            batches = in_order(examples, self.definition.batch_size, examples.task.collate, self.device, workers)
            return as_figures(examples.task.evaluate(self.module, batches), "evaluate")

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        with self.running("running the model"):
            return training_loop.logits(self.module, inputs)

    def predict(self, inputs: np.ndarray) -> list[int]:
        return self.logits(inputs).argmax(axis=1).tolist()

    def accuracy(self, model: bytes, examples: Examples) -> float:
        return self.score(model, examples)["accuracy"]
