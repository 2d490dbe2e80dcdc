"""Writes a model for use elsewhere, for both `export-model` commands. A plain file needs no PyTorch."""

from pathlib import Path

from fl_core.base.errors import BadInput
from fl_core.messages.generated.records_pb2 import Definition
from fl_nodes import user_code


def save_pretrained(definition: Definition, code: str, model: bytes, folder: Path) -> None:
    """Has the model write itself into a new folder, as those of PEFT and Transformers can."""
    from fl_nodes.ml.loaded_model import LoadedModel

    loaded_model = LoadedModel(definition, "cpu", code)
    save = getattr(loaded_model.module, "save_pretrained", None)
    if save is None:
        raise BadInput("this model has no save_pretrained(); without --pretrained you get a file for load_state_dict")
    loaded_model.load(model)
    folder.mkdir(mode=0o700, parents=True)
    with user_code.blamed("saving the model"):
        save(str(folder))


def how_to_load(definition: Definition, output: Path, *, pretrained: bool) -> str:
    if pretrained:
        return "Load it with the library's from_pretrained."
    load = f"model.load_state_dict(safetensors.torch.load_file({str(output)!r})"
    if definition.frozen_base:
        return f"It lacks the frozen weights. Build the task's model, and load it with {load}, strict=False)."
    return f"Load it with {load})."
