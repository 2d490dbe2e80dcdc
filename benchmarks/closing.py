"""From the last of 1,000 updates to the endorsed model and accumulator, through the gateway on real Fabric.

The sites are threads that send random updates over the nodes' own link, since 1,000 processes would not fit.
"""

import hashlib
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import numpy as np

from benchmarks.bench import Bench, Benchmark, Figures
from benchmarks.federation import fabric_up
from benchmarks.inputs import write_settings
from benchmarks.table import Row, Target
from fl_core.base.errors import Failed
from fl_core.ledger.consortium.folder import Consortium
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import sign
from fl_core.tensors import tensor_file
from fl_core.tensors.definition import layout_in
from fl_core.tensors.layout import Layout
from fl_nodes import inclusion
from fl_nodes.client.link import GrpcLink
from fl_nodes.client.session import Membership, connected, enrolment
from fl_nodes.commands.start import definition_in
from fl_nodes.journal import NodeFolder
from gateway.federation.invites.sites import make_invites

_AT_ONCE = 64


def _ours(bench: Bench) -> Figures:
    count = bench.size(1000, 40)
    write_settings(bench, model="mlp", rounds=1, participants_per_round=count, round_seconds=3600)
    fabric_up(bench)
    invites = make_invites(Consortium.load(bench.folder / "federation"), count, 1)
    layout = layout_in(definition_in(invites[0]))
    folders = [NodeFolder(bench.folder / f"site{site}") for site in range(count)]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(_enrol, folders, invites))
        with closing(folders[0]), connected(folders[0]) as last:
            bench.wait_until(lambda: last.read().head.round_open)
            base = last.read().rounds[1].base_model
            list(pool.map(partial(_send, layout, base), folders[1:]))
            update, ask = _update(last, layout, base), last.ask(round_=1)

            began = time.perf_counter()
            last.link.upload(*update)
            while not (endorsed := last.link.watch(api.Interest(ask=ask, done_with=1), lambda: False)).envelope:
                pass  # a heartbeat
            view = last.verify_view(ask, endorsed)
            included = inclusion.judge(last, view, view.rounds[1], None).included
            seconds = time.perf_counter() - began
    if not included or view.rounds[1].used != count:
        raise Failed(f"the model holds {view.rounds[1].used} of the {count} updates")
    return {"ours": seconds}


def _enrol(folder: NodeFolder, invite: api.Invite) -> None:
    with closing(folder), closing(GrpcLink(invite)) as link:
        folder.keep(link.enrol(enrolment(folder, invite)))


def _send(layout: Layout, base: bytes, folder: NodeFolder) -> None:
    with closing(folder), connected(folder) as member:
        member.link.upload(*_update(member, layout, base))


def _update(member: Membership, layout: Layout, base: bytes) -> tuple[pb.Signed, bytes]:
    random = np.random.default_rng()
    contents = tensor_file.encode({spec.name: random.random(spec.shape, np.float32) for spec in layout}, os.urandom(32))
    statement = pb.Statement(
        federation=member.federation,
        participant=member.id,
        round=1,
        base_model=base,
        update=hashlib.sha256(contents).digest(),
        examples=60,
        commitment=os.urandom(32),
    )
    return sign(member.key, statement), contents


CLOSING = Benchmark(
    [Row("the last of 1,000 MLP updates to its verified proof, on Fabric", "ours", Target("under", 3))],
    {"ours": _ours},
)
