"""Makes a federation's task on this machine: the built-in classifier, or the code that this machine's user named."""

import copy
import json

from torch import nn

from fl_core.base.errors import BadInput
from fl_core.messages.generated.node_pb2 import Setup
from fl_core.messages.generated.records_pb2 import Definition
from fl_nodes import user_code
from fl_nodes.ml import models
from fl_nodes.ml.classifier import Classifier
from fl_nodes.ml.descent import trainable
from fl_nodes.ml.task import Task

_FOR_ANY_TASK = {"data", "task", "workers", "device", "precision"}


def setup_naming(definition: Definition, code: str) -> Setup:
    """Returns a setup that names nothing but the code of the federation's task, or of its classifier's model."""
    return Setup(task=code) if definition.task else Setup(model=code)


def task_of(definition: Definition, setup: Setup, seed: int | None = None) -> Task:
    """Returns a new instance of the task. `seed` fixes a classifier's first weights."""
    if not definition.task:
        if setup.task or setup.workers:
            raise BadInput("this federation trains the built-in classifier, which takes no --task and no --workers")
        return Classifier(definition, setup, seed)
    if not setup.task:
        raise BadInput(
            "this federation has a task of its own. Get its code from the operator, read it, "
            "and name it with --task file.py:Class"
        )
    if idle := [field.name for field, value in setup.ListFields() if value and field.name not in _FOR_ANY_TASK]:
        option = idle[0].replace("_", "-").replace("renames", "rename")
        raise BadInput(f"--{option} is for the built-in classifier; here the task's own methods do that")
    named = user_code.find(setup.task)
    if not isinstance(named, Task) and not (isinstance(named, type) and issubclass(named, Task)):
        raise BadInput(f"{setup.task} is not a subclass of fedwitness.Task")
    with user_code.blamed(f"making the task {setup.task}"):
        task = copy.copy(named) if isinstance(named, Task) else named()
    task.first_config = json.loads(definition.first_config or "{}")
    return task


def model_of(task: Task, definition: Definition) -> tuple[nn.Module, frozenset[str]]:
    """Builds the task's model, and returns it with the names of the tensors that are not exchanged.

    A task of the federation's own is built under one seed everywhere, so that what it freezes at random agrees. A
    classifier's tensors are all exchanged, so its sites need no copy of a frozen layer.
    """
    if not definition.task:
        return task.model(), frozenset()
    with user_code.blamed("building the task's model"), models.seeded(models.CPU, definition.model_seed):
        module = task.model()
        if not isinstance(module, nn.Module):
            raise BadInput(f"The task's model() returned {type(module).__name__}. It should return a torch.nn.Module.")
        if any(map(nn.parameter.is_lazy, module.parameters())):
            raise BadInput("The task's model has lazy layers. Run it once in model(), so that they get their shapes.")
        trainable(module)
    parameters = module.named_parameters(remove_duplicate=False)
    return module, frozenset(name for name, each in parameters if not each.requires_grad)
