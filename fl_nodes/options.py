"""The options that make up a site's setup. `start` remembers them, and an empty value takes one back."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fl_core.base.errors import BadInput
from fl_core.config.code_reference import anchored, is_code, name_for

if TYPE_CHECKING:
    from fl_core.messages.generated.node_pb2 import Setup

_CODE = "FILE.py:FUNCTION"
_CHOICES = {"decimal": ["point", "comma"], "precision": ["auto", "float32", "bfloat16", "float16"]}
_OPTIONS = [
    click.option("--data", type=click.Path(exists=True, resolve_path=True), help="The data: a folder or a file."),
    click.option("--task", metavar="FILE.py:CLASS", help="This site's copy of the federation's task, if it has one."),
    click.option("--workers", type=click.IntRange(0, 256), help="Processes that read a task's data.  [default: 0]"),
    click.option("--label-column", metavar="NAME", help="A table's column of labels, if not the federation's."),
    click.option("--label-pattern", metavar="REGEX", help="Its one group finds the label in a file's name."),
    click.option("--rename", "renames", multiple=True, metavar="LABEL=CLASS", help="Read a label as that class."),
    click.option(
        "--skip-other-classes/--no-skip-other-classes",
        default=None,
        help="Leave out records of classes that the federation lacks, instead of refusing them.",
    ),
    click.option("--id-column", metavar="NAME", help="A table's column by which erased rows are known."),
    click.option("--decimal", type=click.Choice(_CHOICES["decimal"]), help="How to read a table's 1.234 and 1,234."),
    click.option("--dataset", metavar=f"{_CODE}|NAME", help="Read --data with your own data set, or torchvision's."),
    click.option("--model", metavar=_CODE, help="The model's code, where it is not built in."),
    click.option("--step", metavar=_CODE, help="Your own training step: (model, inputs, labels) to a loss."),
    click.option("--optimiser", "--optimizer", metavar=_CODE, help="Your own: from the model to an optimiser."),
    click.option("--device", help="auto, cpu, cuda or cuda:N.  [default: auto]"),
    click.option(
        "--precision",
        type=click.Choice(_CHOICES["precision"]),
        help="Mixed precision.  [default: auto, which is bfloat16 on a card that has it]",
    ),
]


def setup_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def setup_from(options: dict[str, Any]) -> "Setup":
    from fl_core.messages.generated.node_pb2 import Setup

    if options["data"] is not None:
        options["data"] = str(Path(options["data"]).expanduser().resolve())
    if isinstance(options["renames"], str):
        options["renames"] = [options["renames"]]
    for name, allowed in _CHOICES.items():
        if options[name] not in (None, *allowed):
            raise BadInput(f"{name} is one of {', '.join(allowed)}, not {options[name]!r}")
    if options["workers"] not in (None, *range(257)):
        raise BadInput(f"workers is a whole number from 0 to 256, not {options['workers']!r}")
    if options["task"] is not None:
        options["task"] = name_for(options["task"])
    code = ["task", "model", "step", "optimiser", *(["dataset"] if is_code(options["dataset"] or "") else [])]
    options.update({key: anchored(options[key], Path.cwd()) for key in code if options[key]})
    try:
        return Setup(**options)
    except UnicodeError:
        raise BadInput("a path or an option here is not valid UTF-8; rename that file or folder") from None
