"""A Fabric network as somebody else might have it: its own channel, majority policies, no chaincode, MSP folders.

Its second organisation joined after the genesis block, and has a peer that takes no batches, as before Fabric 3.1.
"""

from contextlib import closing, contextmanager
from functools import partial

import yaml
from fabric_protos.common.configtx_pb2 import Config
from fabric_protos.common.policies_pb2 import ImplicitMetaPolicy
from fabric_protos.gateway.gateway_pb2 import SubmitRequest
from support.chains import update_request

from fl_core.base.endpoints import LOOPBACK
from fl_core.base.errors import Unavailable
from fl_core.base.ports import fresh_ports
from fl_core.base.retry import retry
from fl_core.ledger.consortium.folder import GENESIS, Consortium, home_in
from fl_core.ledger.consortium.organisation import UNITS, make_identity, make_member, make_ordering
from fl_core.ledger.fabric.peers import Peer
from fl_core.ledger.protocol.genesis import channel_config, genesis_block
from fl_core.ledger.protocol.identity import key_pem, new_key
from network.fabric import binaries, deploy, ports
from network.fabric.admin import Administrator
from network.fabric.config_files import configure, server_folder
from network.runtime.runtimes import ProcessRuntime, stop_servers
from network.runtime.start_fabric import process_name

CHANNEL = "mychannel"
NAMES = ("Org1MSP", "Org2MSP")


@contextmanager
def foreign_network(folder):
    with fresh_ports() as numbers:
        endpoints = ports.ordering_endpoints("OrdererMSP", 1, LOOPBACK, numbers)
        endpoints += [ports.member_endpoints(name, LOOPBACK, numbers)[0] for name in NAMES]
        members = [make_member(home_in(folder, name), endpoints, operator=False) for name in NAMES]
        ordering = make_ordering(home_in(folder, "OrdererMSP"), endpoints)
        roots = {each.name: each.tls_root for each in (*members, ordering)}
        network = Consortium(folder, "fabric", NAMES, tuple(endpoints), roots, CHANNEL)
        first, later = (_by_majority(channel_config(members[:count], [ordering])) for count in (1, 2))
        (folder / GENESIS).write_bytes(genesis_block(first, CHANNEL).SerializeToString())
        try:
            _start(network)
            _add_second_organisation(network, first, later)
            yield network
        finally:
            stop_servers(folder)


def msp_folder(network, organisation, role):
    """A newly enrolled identity, laid out as Fabric's tools do it. An earlier key is still in its keystore."""
    home = network.home(organisation)
    make_identity(home, role, UNITS[role])
    identity, folder = network.identity(organisation, role), network.folder / "users" / f"{role}@{organisation}" / "msp"
    files = {
        "signcerts/cert.pem": identity.certificate,
        "keystore/0000_sk": key_pem(new_key()),
        "keystore/ffff_sk": key_pem(identity.key),
        "cacerts/ca-cert.pem": (home / "ca/certificate.pem").read_bytes(),
        "tlscacerts/tlsca-cert.pem": network.tls_roots[organisation],
    }
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents)
    return folder


def _by_majority(config):
    for name in ("Admins", "Endorsement", "LifecycleEndorsement"):
        policy = config.channel_group.groups["Application"].policies[name].policy
        meta = ImplicitMetaPolicy.FromString(policy.value)
        policy.value = ImplicitMetaPolicy(rule="MAJORITY", sub_policy=meta.sub_policy).SerializeToString()
    return config


def _start(network):
    runtime = ProcessRuntime(network.folder, binaries.obtain(None))
    for server in network.serving("orderer") + network.serving("peer"):
        configure(network, server, None)
        folder = server_folder(network, server)
        if server.organisation == NAMES[1]:
            settings = yaml.safe_load((folder / "core.yaml").read_text())
            del settings["chaincode"]["runtimeParams"]
            (folder / "core.yaml").write_text(yaml.safe_dump(settings))
        runtime.servers.start(runtime.program(process_name(server), server.service, folder, ""))
    (join_orderer,) = deploy.own_steps(network, {})
    retry(join_orderer, 60)
    for name in NAMES:
        retry(
            partial(
                Administrator(network, name).ask_for_payload, "cscc", "JoinChain", network.genesis().SerializeToString()
            ),
            60,
        )


def _add_second_organisation(network, first, later):
    later = Config(sequence=1, channel_group=later.channel_group)
    later.channel_group.groups["Application"].version = 1
    request = update_request(first, later, [network.identity(NAMES[0], "admin")], CHANNEL)

    def added():
        if not all(Administrator(network, name).configuration_block().header.number for name in NAMES):
            with closing(Peer(network, NAMES[0])) as peer:
                peer.gateway.Submit.future(SubmitRequest(channel_id=CHANNEL, prepared_transaction=request)).exception()
            raise Unavailable("the second organisation is not on the channel")

    retry(added, 60)
