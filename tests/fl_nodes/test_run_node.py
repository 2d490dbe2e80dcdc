"""`run_node` from Python, against a gateway in a process of its own."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.gateways import founded

from fl_core.base.errors import BadInput
from fl_core.messages import armour
from fl_nodes.commands import leave
from fl_nodes.commands.start import run_node
from fl_nodes.journal import NodeFolder


def test_a_node_runs_in_a_thread_until_it_is_done_stopped_or_has_left(tmp_path):
    settings = {"input_shape": [4], "classes": 2, "rounds": 2, "min_participants": 2, "model": "mlp"}
    with founded(tmp_path / "federation", **settings) as gateway, ThreadPoolExecutor(2) as pool:
        gateway.start()
        np.savez(tmp_path / "data.npz", x=np.random.default_rng(0).random((20, 4)), y=[0, 1] * 10)
        stop = threading.Event()
        gateway.stack.callback(stop.set)

        def start(name, **options):
            armour.save(tmp_path / f"{name}.invite", gateway.invite())
            given = {"invite": str(tmp_path / f"{name}.invite"), "data": tmp_path / "data.npz"}
            return pool.submit(run_node, tmp_path / name, **given, stop=stop, **options)

        stays, finishes = start("a"), start("b", until_done=True)
        try:
            result = finishes.result(200)
            assert (result.ended, result.included) == ("finished", (1, 2))
            with pytest.raises(BadInput, match="already running"):
                run_node(tmp_path / "a")
        finally:
            stop.set()
        assert stays.result(30).ended == "stopped" and stays.result().participant != result.participant
        leave.begin_erasure(NodeFolder(tmp_path / "b"), set(), marking_seconds=0, offline=False, time_ms=1)
        assert run_node(tmp_path / "b").ended == "left"


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"invite": "nowhere"}, "no invite at"), ({"precision": "half"}, "one of auto"), ({}, "no enrolled node")],
)
def test_a_wrong_argument_is_named_and_nothing_is_written(tmp_path, options, cause):
    with pytest.raises(BadInput, match=cause):
        run_node(tmp_path / "node", **options)
    assert not list(tmp_path.iterdir())
