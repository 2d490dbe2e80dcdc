"""Makes a sample of everything that users store: `python -m support.samples FILE.tar.xz`, run from tests/.

Make one when a release adds a format, and never make an old one again. Its keys protect nothing.
"""

import shutil
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import torch
from support.auditing import audit
from support.simulated import sites
from support.stage import staged

from chaincode.federation_yaml import Settings
from fedwitness.lab.simulation.federation import Simulation
from fl_core.messages.generated.node_pb2 import Setup
from fl_nodes.data import Examples


def small_sites():
    shrink = torch.nn.AvgPool2d(4)
    return [Examples(shrink(site.batch(slice(None))[0]), site.labels) for site in sites()]


def export(federation, folder, name):
    where = ("--dir", federation)
    audit("report", *where, "-o", folder / f"{name}.report.json")
    audit("trust", *where, "-o", folder / f"{name}.trust.json")
    audit("export", *where, "--with-files", "-o", folder / f"{name}.bundle")


def make(folder):
    with closing(
        Simulation(folder / "embedded", Settings(input_shape=(1, 7, 7), rounds=2, marking_rounds=3), small_sites())
    ) as run:
        run.run()
        run.leave(0)
        run.run()
        run.verify_unlearning(0)
        for node in run.nodes:
            node.member.folder.keep(Setup(data="data"))
        export(run.folder, folder, "embedded")
    with staged(folder / "fabric", "fabric", rounds=2, unlearning="subtract") as stage:
        leaver, *_ = stage.enrol(3)
        stage.serve()
        stage.ask_erasure(leaver)
        stage.serve()
        export(stage.folder, folder, "fabric")
    shutil.rmtree(folder / "fabric")


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(sys.argv[1], "x:xz") as archive:
        make(Path(scratch))
        archive.add(scratch, ".", filter=anonymous)
