import subprocess
import sys

import numpy as np
import pytest
import torch

from chaincode.federation_yaml import Settings
from fl_core.base.errors import BadInput
from fl_core.messages.generated.node_pb2 import Invite, Setup
from fl_core.tensors import tensor_file
from fl_nodes import user_code
from fl_nodes.commands.start import read_records
from fl_nodes.data import Examples
from fl_nodes.ml import models
from fl_nodes.ml.loaded_model import LoadedModel
from fl_nodes.training.learner import Learner

LINEAR = "from torch import nn\ndef build(input_shape, classes): return nn.Linear(input_shape[0], classes)\n"
EXAMPLES = Examples(torch.eye(3).repeat(4, 1), torch.tensor([0, 1, 1] * 4))


def code(folder, text, name="mine.py", function="build"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
    return f"{folder / name}:{function}"


def founded_on(model):
    definition = Settings(model=model, input_shape=[3], classes=2).definition()
    definition.tensors.extend(models.tensors_of(models.build_own(model, [3], 2)))
    return definition


def test_a_users_files_import_neighbours_of_common_names(tmp_path):
    for name in ("audit.py", "wire.py", "lab/cli.py", "network.py"):
        code(tmp_path, f"print('ran {name}')\nbuild = lambda: '{name}'", name)
    (tmp_path / "torch").mkdir()
    mine = code(
        tmp_path,
        "import audit, lab.cli, network, torch.nn\n"
        "def build():\n    import wire\n    print(*(each.build() for each in (audit, lab.cli, network, wire)))\n",
    )
    program = (
        "import fedwitness, fl_nodes.cli, gateway.serve\nfrom fl_nodes.user_code import load\n"
        "[getattr(fedwitness, name) for name in dir(fedwitness)]\n"
        f"load('{tmp_path}/network.py:build'), load({mine!r})()"
    )
    told = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert told.splitlines()[-1] == "audit.py lab/cli.py network.py wire.py"
    assert told.count("ran network.py") == 1


def test_a_neighbour_that_another_module_would_hide_is_refused(tmp_path):
    code(tmp_path, "", "chaincode.py")
    code(tmp_path, "def late():\n    import chaincode", "layers.py")
    assert user_code.load(code(tmp_path, "build = lambda: 1"))() == 1
    with pytest.raises(BadInput, match=r"layers\.py needs .*chaincode\.py, but another module named chaincode"):
        user_code.load(code(tmp_path, "import layers", "other.py"))


def test_files_of_one_name_in_two_folders_stay_apart(tmp_path):
    first, second = (code(tmp_path / name, f"build = lambda: {name!r}") for name in "ab")
    assert [user_code.load(name)() for name in (first, second, first)] == ["a", "b", "a"]


def test_a_file_in_a_package_imports_as_it_would_from_above_it(tmp_path):
    code(tmp_path, "", "nets/__init__.py")
    code(tmp_path, "WIDTH = 7", "nets/sizes.py")
    mine = code(
        tmp_path,
        "from nets.sizes import WIDTH\nfrom . import sizes\nbuild = lambda: WIDTH + sizes.WIDTH",
        "nets/v1.2.py",
    )
    assert user_code.load(mine)() == 14


def test_a_definition_cannot_make_a_node_run_code(tmp_path):
    definition = Settings().definition()
    definition.model = code(tmp_path, f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(BadInput, match="no built-in model"):
        LoadedModel(definition, "cpu")
    assert not (tmp_path / "ran").exists()
    with pytest.raises(BadInput, match=r"--model file\.py:function"):
        LoadedModel(founded_on(code(tmp_path, LINEAR, "other.py")), "cpu")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def build(:", r"SyntaxError.*mine.py, line 1"),
        ("\nimport absent_library", "mine.py, line 2: ModuleNotFoundError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("other = 1", "no function or class named build"),
        ("def build(width): pass", "width"),
        ("def build(): pass", "returned NoneType"),
        (LINEAR.replace("classes)\n", "5)\n"), r"returns \[2, 5\]"),
        (LINEAR.replace("input_shape[0]", "9"), r"inputs of shape \[2, 3\]"),
        (LINEAR.replace("classes)\n", "classes, bias=False)\n"), r"bias is absent here but a parameter F32\[2\]"),
        (LINEAR.replace("classes)\n", "classes).double()\n"), r"bias is a parameter F64\[2\] here"),
    ],
)
def test_a_mistake_in_the_users_model_is_explained(tmp_path, text, cause):
    definition = founded_on(code(tmp_path, LINEAR, "operator.py"))
    with pytest.raises(BadInput, match=cause):
        LoadedModel(definition, "cpu", code(tmp_path, text))


def test_a_sites_own_step_and_optimiser_make_its_update(tmp_path):
    model = code(
        tmp_path,
        LINEAR + "import torch\n"
        "def step(model, inputs, labels): return model.bias.sum()\n"
        "def adam(model): return torch.optim.Adam(model.parameters(), lr=0.5)\n"
        "def number(model, inputs, labels): return 0.5\n"
        "def broken(model, inputs, labels): return model(inputs.T)\n",
    )
    loaded_model = LoadedModel(founded_on(model), "cpu", model)
    base = tensor_file.encode(models.weights_of(loaded_model.module), bytes(32))

    def learner(**names):
        return Learner(
            loaded_model, EXAMPLES, Setup(**{key: f"{tmp_path}/mine.py:{name}" for key, name in names.items()})
        )

    trained = learner(step="step").train(base)
    assert np.allclose(trained.update["bias"], -0.03) and not trained.update["weight"].any()
    assert np.allclose(learner(step="step", optimiser="adam").train(base).update["bias"], -0.5)
    for name, cause in (("number", "must return the batch's loss"), ("broken", "mine.py, line 7: RuntimeError")):
        with pytest.raises(BadInput, match=cause):
            learner(step=name).try_step()


def test_records_can_be_read_for_an_erasure_although_the_steps_file_is_gone(tmp_path):
    np.savez(tmp_path / "data.npz", x=np.eye(3), y=[0, 1, 1])
    invite = Invite(definition=Settings(input_shape=[3], classes=2).definition().SerializeToString())
    setup = Setup(data=str(tmp_path / "data.npz"), step=f"{tmp_path}/gone.py:step")
    assert len(read_records(invite, setup).examples) == 3
