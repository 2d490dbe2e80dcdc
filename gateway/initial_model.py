"""The federation's definition and its first model, made once at the founding."""

import os
from pathlib import Path

from wire import tensors
from wire.definition import tensors_of
from wire.federation import Settings
from wire.signing import encode
from wire.store import Store


def store_initial(folder: Path, store: Store, settings: Settings, seed: int | None) -> tuple[bytes, bytes]:
    """The digests of the definition and of the initial model. `folder` is the federation's."""
    from fl_nodes import models  # PyTorch takes seconds to load, and a restart does not need it

    module = models.build(settings.model, settings.input_shape, len(settings.classes), seed)
    definition = settings.definition()
    definition.salt = os.urandom(32)
    definition.tensors.extend(tensors_of(models.layout_of(module)))
    return store.put(encode(definition)), store.put(tensors.encode(models.weights_of(module), os.urandom(32)))
