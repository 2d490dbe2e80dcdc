"""Several nodes on one machine must not fight over its cores, and a missing extra is no traceback."""

import os
import subprocess
import sys

import pytest

THREADS = """
import os, sys
from fl_nodes.ml.loaded_model import LoadedModel
from fl_nodes.ml import models
from chaincode.federation_yaml import Settings
import torch
torch.set_num_threads(2)
definition = Settings(model=sys.argv[1]).definition()
definition.tensors.extend(models.tensors_of(models.build(sys.argv[1], (1, 28, 28), 10)))
LoadedModel(definition, "cpu")
print(os.environ["OMP_WAIT_POLICY"], torch.get_num_threads())
"""


@pytest.mark.parametrize(("model", "threads"), [("lenet5", "1"), ("resnet18", "2")])
def test_threads_never_spin_and_a_small_model_has_one(model, threads):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    said = subprocess.check_output([sys.executable, "-c", THREADS, model], env=environment, text=True)
    assert said.split() == ["PASSIVE", threads]


def test_a_command_that_needs_pytorch_says_how_to_get_it(tmp_path):
    script = "import sys; sys.modules['torch'] = None; from fedwitness.lab.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "simulate"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 3 and "[torch]" in done.stderr and "Traceback" not in done.stderr
