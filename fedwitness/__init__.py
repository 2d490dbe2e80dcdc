"""Federated learning in which nobody has to take the operator's word.

These are the calls behind the commands. Each is imported when it is first used, so that `import fedwitness` is quick
and an auditor needs no PyTorch. docs/python.md shows them at work.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fl_core.base.errors import BadInput as BadInput
from fl_core.base.errors import Failed as Failed
from fl_core.base.errors import Problem as Problem
from fl_core.base.errors import Unavailable as Unavailable

if TYPE_CHECKING:
    from chaincode.federation_yaml import Settings as Settings
    from fedwitness.audit.checks.run import Conclusion as Conclusion
    from fedwitness.audit.verification import verify as verify
    from fedwitness.lab.simulation.federation import Simulation as Simulation
    from fedwitness.lab.simulation.run import SimulationResult as SimulationResult
    from fedwitness.lab.simulation.run import simulate as simulate
    from fl_nodes.commands.start import NodeResult as NodeResult
    from fl_nodes.commands.start import run_node as run_node
    from fl_nodes.data import Examples as Examples
    from fl_nodes.ml.recipe import Recipe as Recipe
    from fl_nodes.ml.task import Task as Task

_HOMES = {
    "Conclusion": "fedwitness.audit.checks.run",
    "Examples": "fl_nodes.data",
    "NodeResult": "fl_nodes.commands.start",
    "Recipe": "fl_nodes.ml.recipe",
    "Settings": "chaincode.federation_yaml",
    "Simulation": "fedwitness.lab.simulation.federation",
    "SimulationResult": "fedwitness.lab.simulation.run",
    "Task": "fl_nodes.ml.task",
    "simulate": "fedwitness.lab.simulation.run",
    "run_node": "fl_nodes.commands.start",
    "verify": "fedwitness.audit.verification",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fedwitness' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*_HOMES, "BadInput", "Failed", "Problem", "Unavailable"]
