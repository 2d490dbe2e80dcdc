"""Real Fabric with the toy contract, and the pieces of a transaction by hand."""

import json
import sys
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import grpc
from fabric_protos.gateway import gateway_pb2 as gateway
from support.commands import wait_until

from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import CHANNEL
from fl_core.ledger.fabric.peers import Peer
from fl_core.ledger.protocol.proposal import assemble, sign_envelope
from network import lifecycle
from network.runtime.processes import Processes

TOY = (sys.executable, "-P", str(Path(__file__).with_name("toy_chaincode.py")))
TOY_GATEWAY = (sys.executable, "-P", str(Path(__file__).with_name("toy_gateway.py")))
up = partial(lifecycle.up, chaincode=TOY, gateway=TOY_GATEWAY)


@contextmanager
def toy_network(folder):
    try:
        resume(folder)
        yield Consortium.load(folder)
    finally:
        if Consortium.exists(folder):
            lifecycle.down(folder)


def resume(folder):
    with lifecycle.fabric_up(folder, chaincode=TOY):
        pass


def kill(folder, name):
    """For good, until `fabric-up`."""
    processes = Processes(folder)
    processes.find(name).kill()
    processes.stop([name])


def pids(folder):
    processes = Processes(folder)
    return {name: process.pid for name in processes.running() if (process := processes.find(name))}


def script(*steps):
    return json.dumps(steps).encode()


def run(ledger, *steps):
    return json.loads(ledger.submit("run", script(*steps)).result)


def ask(consortium, organisation, proposal):
    with closing(Peer(consortium, organisation)) as peer:
        return peer.endorser.ProcessProposal(proposal.signed, timeout=30)


def endorsed(consortium, identity, proposal, organisations=None):
    responses = [ask(consortium, name, proposal) for name in organisations or consortium.organisations]
    assert [response.response.status for response in responses] == [200] * len(responses)
    endorsements = [response.endorsement for response in responses]
    return sign_envelope(identity, assemble(proposal, responses[0].payload, endorsements))


def broadcast(consortium, envelope):
    """A peer can be slow to redial an orderer that an earlier test restarted."""
    request = gateway.SubmitRequest(channel_id=CHANNEL, prepared_transaction=envelope)

    def accepted():
        try:
            return peer.gateway.Submit(request, timeout=30) is not None
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNAVAILABLE:
                raise
            return False

    with closing(Peer(consortium, consortium.operator)) as peer:
        wait_until(accepted)
