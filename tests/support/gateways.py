"""A gateway as a process, and sites that a test drives call by call. Their updates are made up, not trained."""

import hashlib
import json
import os
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from urllib.request import ProxyHandler, build_opener

import grpc
import numpy as np
from prometheus_client.parser import text_string_to_metric_families
from support.commands import wait_until

from chaincode.federation_yaml import Settings
from fl_core.base.transport import CHUNK_BYTES, USER_AGENT
from fl_core.ledger.consortium.folder import Consortium
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.node_pb2_grpc import GatewayStub
from fl_core.messages.signing import sign
from fl_core.tensors import tensor_file
from fl_core.tensors.definition import layout_in
from fl_nodes.client.link import GrpcLink
from fl_nodes.client.session import connected, enrolment
from fl_nodes.journal import NodeFolder
from gateway.core.coordinator import Coordinator
from gateway.federation.folder import Home
from gateway.federation.invites.sites import make_invites

# For `Gateway.start`: the prediction service answers although nobody has asked to be erased.
TEST_IS_DUE = "from gateway.rpc.predictions import Predictions; Predictions.require_test = lambda *_: None"


class Gateway:
    def __init__(self, folder, stack):
        self.folder, self.home, self.stack = folder, Home(folder), stack

    def start(self, *words, before="", environment=(), ledger=("--embedded",)):
        """`before` is Python that runs first in its process."""
        self.home.status.unlink(missing_ok=True)
        command = [sys.executable, "-c", f"{before}\nfrom gateway.cli import main; main()", "serve", *ledger]
        with (self.folder / "out").open("w") as out, (self.folder / "err").open("w") as err:
            self.process = subprocess.Popen(
                [*command, "--dir", self.folder, "--health", "0", "--metrics", "0", *words],
                stdout=out,
                stderr=err,
                cwd=self.folder,
                env=os.environ | dict(environment),
            )
        self.stack.callback(self.process.wait)
        self.stack.callback(self.process.kill)
        wait_until(lambda: self.home.status.exists() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def log(self):
        return (self.folder / "out").read_text() + (self.folder / "err").read_text()

    def status(self):
        return json.loads(self.home.status.read_bytes())

    def scrape(self):
        with build_opener(ProxyHandler({})).open(self.status()["metrics"]) as page:
            return page.read().decode()

    def metric(self, name, **labels):
        samples = (sample for family in text_string_to_metric_families(self.scrape()) for sample in family.samples)
        return sum(each.value for each in samples if (each.name, each.labels) == (f"fedwitness_{name}", labels))

    def files(self):
        """Drafts too."""
        return set(os.listdir(self.folder / "store"))

    def invite(self):
        return make_invites(Consortium.load(self.folder), 1, 1)[0]

    def join(self):
        invite, folder = self.invite(), NodeFolder(self.folder / f"site-{os.urandom(4).hex()}")
        with closing(GrpcLink(invite)) as link:
            folder.keep(link.enrol(enrolment(folder, invite)))
        self.stack.callback(folder.close)
        return Site(self.stack.enter_context(connected(folder)), self.stack)


class Site:
    def __init__(self, member, stack):
        self.member, self.link, self._stack = member, member.link, stack
        self.invite, self.credentials = member.folder.require(api.Invite), member.folder.require(api.Credentials)
        self.definition = pb.Definition.FromString(self.invite.definition)

    def channel(self, name="own", address=None):
        """A connection of its own, with none of a node's manners."""
        pair = {
            "own": (self.member.folder.tls_key.read_bytes(), self.credentials.certificate),
            "shared": (self.credentials.shared_key, self.credentials.shared_certificate),
            "invited": (self.invite.tls_key, self.invite.tls_certificate),
        }.get(name, name)
        credentials = grpc.ssl_channel_credentials(self.invite.gateway_authority, *pair)
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        options.append(("grpc.primary_user_agent", USER_AGENT))
        return self._stack.enter_context(grpc.secure_channel(address or self.invite.address, credentials, options))

    def stub(self, name="own", address=None):
        return GatewayStub(self.channel(name, address))

    def round(self, at_least=1):
        """The open round, once there is one."""

        def opened():
            view = self.member.read()
            round_ = view.rounds[view.head.last_round]
            return round_.number >= at_least and round_.status == pb.Round.OPEN and round_

        return wait_until(opened)

    def update(self, round_, contents=None, examples=10):
        layout = tensor_file.update_layout(layout_in(self.definition))
        zeros = {spec.name: np.zeros(spec.shape, tensor_file.DTYPES[spec.dtype]) for spec in layout}
        contents = contents or tensor_file.encode(zeros, os.urandom(32))
        statement = pb.Statement(
            federation=self.member.federation,
            participant=self.member.id,
            round=round_.number,
            base_model=round_.base_model,
            update=hashlib.sha256(contents).digest(),
            examples=examples,
            commitment=bytes(32),
        )
        return sign(self.member.key, statement), contents


def parts(signed, contents, size=CHUNK_BYTES):
    yield api.UploadPart(statement=signed)
    for start in range(0, len(contents), size):
        yield api.UploadPart(data=contents[start : start + size])


@contextmanager
def founded(folder, **settings):
    """Founded here, so that the gateway's process need not load PyTorch. An update takes a few parts."""
    settings = {"input_shape": [1, 64, 64], "min_participants": 3, "quorum": 2} | settings
    Coordinator(Consortium.create(folder, "embedded"), Settings(**settings)).close()
    with ExitStack() as stack:
        gateway = Gateway(folder, stack)
        yield gateway
        assert "Traceback" not in gateway.log(), gateway.log()
