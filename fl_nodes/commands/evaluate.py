"""Runs `fl-node evaluate`: scores the federation's current model on records that stay at the site."""

from pathlib import Path
from typing import Any

from fl_core.base.errors import BadInput
from fl_core.messages.generated import node_pb2 as api
from fl_nodes import data
from fl_nodes.commands.start import choose_setup, current_model, forgotten_in, load_model
from fl_nodes.journal import NodeFolder
from fl_nodes.ml import training_loop


def evaluate(folder: NodeFolder, given: api.Setup) -> dict[str, Any]:
    invite, setup = folder.require(api.Invite), choose_setup(folder, given)
    held_out = data.has_test(Path(setup.data), setup.dataset)
    if not held_out and not given.data:
        raise BadInput(f"{setup.data} has no test part; name the records to score with --data")
    part: data.Part = "test" if held_out else "train"
    if not given.id_column and not data.is_table(setup, part):
        setup.ClearField("id_column")  # it was remembered for the training data
    loaded_model = load_model(invite, setup)
    records = data.read(loaded_model.definition, setup, part)
    examples = records.examples.without(records.erased(forgotten_in(folder)))
    number, model = current_model(folder)
    loaded_model.load(model)
    with loaded_model.running("running the model"):
        metrics = training_loop.evaluate(loaded_model.module, examples)
    return {"round": number, "examples": len(examples), "accuracy": metrics.accuracy, "loss": metrics.loss}


def render(found: dict[str, Any]) -> str:
    return "the model of round {round}, on {examples:,} examples: accuracy {accuracy:.1%}, loss {loss:.3f}".format(
        **found
    )
