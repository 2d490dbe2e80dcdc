"""Makes the federation's definition and its first model, once, at the founding.

Where the model is the operator's own, the place of its code stays in the gateway's folder and in nothing it sends.
"""

import os
import secrets
from pathlib import Path

from chaincode.federation_yaml import Settings
from fl_core.base.errors import BadInput
from fl_core.base.files import write_private
from fl_core.config.code_reference import given_as, is_from_python, parts_of
from fl_core.messages.generated.records_pb2 import Definition
from fl_core.messages.signing import encode
from fl_core.store.api import Store
from fl_core.store.ownership import known_to, require_unclaimed
from fl_core.tensors import tensor_file
from fl_core.tensors.definition import layout_in
from gateway.federation.folder import Home


def store_initial(folder: Path, store: Store, settings: Settings, seed: int | None) -> tuple[bytes, bytes]:
    """Stores the definition and the initial model, and returns their digests. `folder` is the federation's."""
    require_unclaimed(store, known_to(folder))
    from fl_nodes.ml import choosing, models  # PyTorch takes seconds to load, and a restart does not need it

    definition = settings.definition()
    if settings.task:
        definition.model_seed = secrets.randbits(32) if seed is None else seed % 2**64
    task = choosing.task_of(definition, choosing.setup_naming(definition, settings.code), seed)
    module, frozen = choosing.model_of(task, definition)
    definition.salt, definition.frozen_base = os.urandom(32), models.digest_of(module, frozen)
    definition.tensors.extend(models.tensors_of(module, frozen))
    tensor_file.require_within_limits(layout_in(definition))
    write_private(_code_file(folder), os.fsencode(settings.code))
    store_config(store, settings)
    initial = tensor_file.encode(models.weights_of(module, frozen), os.urandom(32))
    return store.put(encode(definition)), store.put(initial)


def store_config(store: Store, settings: Settings) -> None:
    """Stores the task's `config`, which must be there before the rules name it."""
    if settings.config:
        store.put(settings.config_file)


def own_model(folder: Path) -> str:
    """Returns the operator's task or model as file.py:name, or nothing for a built-in model."""
    return os.fsdecode(_code_file(folder).read_bytes()) if _code_file(folder).exists() else ""


def follow_own_model(folder: Path, definition: Definition, settings: Settings | None) -> None:
    """Notes a new place for the model's code, if the code still makes the federation's tensors."""
    if definition.model:
        return
    if settings and settings.code != own_model(folder):
        from fl_nodes.ml.loaded_model import LoadedModel

        LoadedModel(definition, "cpu", settings.code)
        write_private(_code_file(folder), os.fsencode(settings.code))
    code = own_model(folder)
    if is_from_python(code):
        given_as(code)
    elif not code or not parts_of(code)[0].is_file():
        raise BadInput(
            f"the prediction service needs the model's code, which is no longer at {code or 'hand'}; "
            f"put it back, or give its new place as `{'task' if definition.task else 'model'}` in federation.yaml"
        )


def _code_file(folder: Path) -> Path:
    return Home(folder).folder / "model-code"
