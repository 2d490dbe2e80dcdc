"""A model of 500 MB, between a real node and a real gateway."""

import shutil
import time

import numpy as np
import psutil
from support.commands import PATIENCE_SECONDS, federation

SIZE = 500_000_000
CODE = f"""
import torch
from torch import nn

def build():
    model = nn.Linear(2, 2)
    model.ballast = nn.Parameter(torch.ones({SIZE // 4}), requires_grad=False)
    return model
"""
SETTINGS = "model: big.py:build\ninput_shape: [2]\nclasses: 2\nrounds: 1\nmin_participants: 1\nmin_updates: 1\n"


def peaks_until_exit(process, others):
    """Of the memory that no file backs, since the system can take the rest away."""
    watched = [psutil.Process(each.pid) for each in (process, *others)]
    peaks, deadline = np.zeros(len(watched)), time.monotonic() + PATIENCE_SECONDS
    while process.poll() is None:
        assert time.monotonic() < deadline
        used = [each.memory_info() for each in watched]
        peaks = np.maximum(peaks, [each.rss - getattr(each, "shared", 0) for each in used])
        time.sleep(0.01)
    return peaks


def test_a_model_of_500_mb_goes_both_ways_in_bounded_memory(tmp_path):
    (tmp_path / "big.py").write_text(CODE)
    np.savez(tmp_path / "data.npz", x=np.eye(2), y=[0, 1])
    with federation(tmp_path, "embedded", SETTINGS) as running:
        running.stop("gateway")  # only the founding needs PyTorch and the model's code in memory
        running.up()
        running.join("site", "--data", "data.npz", "--model", "big.py:build", "--until-done")
        site, gateway = peaks_until_exit(running.processes["site"], [running.processes["gateway"]])
        assert "included, proof verified" in running.log("site")
    shutil.rmtree(tmp_path / "federation")
    print(f"peak memory: node {site / 1e6:.0f} MB, gateway with its ledger {gateway / 1e6:.0f} MB")
    assert gateway < 1.6 * SIZE and site < 6 * SIZE
