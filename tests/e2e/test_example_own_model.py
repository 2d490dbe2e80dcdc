"""examples/own_model, by the commands in its README."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.commands import Federation, wait_until

from fl_core.messages import armour
from fl_core.messages.generated import node_pb2 as api
from fl_nodes.client.session import connected
from fl_nodes.commands.start import definition_in
from fl_nodes.journal import NodeFolder
from fl_nodes.ml.loaded_model import LoadedModel
from gateway.setup.initial_model import own_model

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_model"
MODEL = ("--model", "network.py:build")
NORTH = ("--dir", "north", "--invite", "north.invite", "--data", "images/north", *MODEL, "--step", "step.py:step")
USE_THE_EXPORT = """
import numpy, torch
from safetensors.torch import load_file
from network import SmallNet
model = SmallNet(channels=1, classes=3).eval()
model.load_state_dict(load_file("clothes.safetensors"))
print(model(torch.from_numpy(numpy.load("inputs.npy"))).argmax(1).tolist())
"""


def python(folder, *words):
    return subprocess.run([sys.executable, *words], cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def example(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    python(tmp_path, "make_images.py")
    running = Federation(tmp_path, "embedded")
    try:
        running.up()
        yield running
    finally:
        running.down()


def test_own_model_trains_is_exported_and_forgets_listed_files(example):
    folder = example.folder
    example.run("fl-gateway", "invite", "-o", "north.invite")
    assert b"network.py" not in armour.load(folder / "north.invite", api.Invite).SerializeToString()
    assert "Ready" in example.run("fl-node", "check", *NORTH)
    assert not (folder / "north").exists() and example.json("fl-gateway", "status")["enrolled"] == 0

    example.spawn("north", "fl-node", "start", *NORTH)
    example.join("south", "--data", "images/south", *MODEL)
    example.wait_for("north", "training has finished")
    assert example.log("north").count("proof verified") == 3
    scored = example.json("fl-node", "evaluate", "--dir", "north")
    assert scored["examples"] == 90 and scored["accuracy"] > 0.7

    example.run("fl-node", "export-model", "--dir", "north", "-o", "clothes.safetensors")
    example.run("fl-gateway", "export-model", "-o", "operator.safetensors")
    assert (folder / "clothes.safetensors").read_bytes() == (folder / "operator.safetensors").read_bytes()

    # Started without federation.yaml, the gateway still finds the code for its predictions.
    example.stop("gateway")
    (folder / "federation.yaml").unlink()
    example.up()
    inputs = np.random.default_rng(0).normal(size=(8, 1, 7, 7)).astype(np.float32).repeat(4, 2).repeat(4, 3)
    np.save(folder / "inputs.npy", inputs)
    with connected(NodeFolder(folder / "north")) as member:
        definition = definition_in(member.folder.require(api.Invite))
    served = LoadedModel(definition, "cpu", own_model(folder / "federation"))
    served.load((folder / "operator.safetensors").read_bytes())
    assert python(folder, "-c", USE_THE_EXPORT).strip() == str(served.predict(inputs))

    (folder / "erase.txt").write_text("train/bag/007.png\ntrain/sneaker/012.png\n")
    said = example.run("fl-node", "leave", "--dir", "north", "--records", "erase.txt", "--now", "--yes")
    assert "names 2 of 180 records: train/bag/007.png, train/sneaker/012.png" in said
    example.wait_for("north", "2 erased records are in the data, and are left out")
    wait_until(lambda: "BY LINEAGE" in example.run("fl-node", "verify-unlearning", "--dir", "north", status=None))

    example.stop("gateway")
    (folder / "images/north/train/bag/broken.png").write_bytes(b"")
    checked = example.json("fl-node", "check", "--dir", "north", status=2)
    results = {name: found["result"] for name, found in checked.items()}
    assert results == {"model": "ok", "data": "failed", "step": "skipped", "certificate": "ok", "connection": "failed"}
    assert "broken.png" in checked["data"]["details"][0] and "refused" in checked["connection"]["details"][0]
