"""Runs `fl-node evaluate`: scores the federation's current model on records that stay at the site."""

from pathlib import Path
from typing import Any

from fl_core.base.errors import BadInput
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated.records_pb2 import Definition
from fl_nodes import data
from fl_nodes.commands.start import choose_setup, current_model, definition_in, forgotten_in, load_model
from fl_nodes.journal import NodeFolder
from fl_nodes.ml.choosing import task_of
from fl_nodes.ml.task_data import open_part, open_training


def evaluate(folder: NodeFolder, given: api.Setup) -> dict[str, Any]:
    """Returns the task's figures, with the model's round and the number of examples."""
    invite, setup = folder.require(api.Invite), choose_setup(folder, given)
    definition = definition_in(invite)
    read = _for_own_task if definition.task else _for_classifier
    loaded_model, records = load_model(invite, setup), read(definition, setup, given)
    examples = records.examples.without(records.erased(forgotten_in(folder)))
    number, model = current_model(folder)
    return loaded_model.score(model, examples, setup.workers) | {"round": number, "examples": len(examples)}


def render(found: dict[str, Any]) -> str:
    figures = [
        f"{name} {value:.1%}" if name == "accuracy" else f"{name} {value:.3f}"
        for name, value in sorted(found.items())
        if name not in ("round", "examples")
    ]
    return f"the model of round {found['round']}, on {found['examples']:,} examples: {', '.join(figures)}"


def _for_own_task(definition: Definition, setup: api.Setup, given: api.Setup) -> data.SiteData:
    task = task_of(definition, setup)
    records = open_part(task, Path(setup.data), "validation")
    if records is None and not given.data:
        raise BadInput(f"{setup.data} has no validation part; name the records to score with --data")
    return records or open_training(task, Path(setup.data))


def _for_classifier(definition: Definition, setup: api.Setup, given: api.Setup) -> data.SiteData:
    held_out = data.has_test(Path(setup.data), setup.dataset)
    if not held_out and not given.data:
        raise BadInput(f"{setup.data} has no test part; name the records to score with --data")
    part: data.Part = "test" if held_out else "train"
    if not given.id_column and not data.is_table(setup, part):
        setup.ClearField("id_column")  # it was remembered for the training data
    return data.read(definition, setup, part)
