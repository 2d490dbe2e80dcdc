"""Makes a working channel from running servers: joins it, then installs, approves and commits the chaincode.

Each step looks first at what has been done, so all may be repeated after a failure or a restart. One that cannot be
done yet raises `Unavailable`.
"""

import http.client
import secrets
import ssl
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import partial
from typing import Any

from fabric_protos.common.common_pb2 import SUCCESS
from fabric_protos.peer.configuration_pb2 import AnchorPeers
from fabric_protos.peer.lifecycle import lifecycle_pb2 as lifecycle
from fabric_protos.peer.policy_pb2 import ApplicationPolicy
from fabric_protos.peer.query_pb2 import ChannelQueryResponse

from fl_core.base.endpoints import Endpoint
from fl_core.base.errors import Unavailable
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import CHAINCODE, LIFECYCLE, Refused
from fl_core.ledger.protocol.genesis import every_peer
from fl_core.ledger.protocol.identity import CERTIFICATE_FILE, KEY_FILE
from network.fabric.admin import TIMEOUT_S, Administrator
from network.fabric.config_files import gossip_endpoint
from network.fabric.package import package_id

Step = Callable[[], None]

_LOST_PRIVATE_DATA = "private data matching public hash version is not available"


def own_steps(consortium: Consortium, packages: Mapping[str, bytes]) -> list[Step]:
    """Returns the steps that need only this folder's servers. `packages` has one for each of its organisations."""
    orderers = [admin for admin in consortium.serving("orderer-admin") if consortium.holds(admin.organisation)]
    admins = [Administrator(consortium, name) for name in packages]
    return [
        *(partial(_join_orderer, consortium, admin) for admin in orderers),
        *(partial(_join_peer, admin) for admin in admins),
        *(partial(_install, admin, packages[admin.organisation]) for admin in admins),
    ]


def shared_steps(consortium: Consortium, package_ids: Mapping[str, str]) -> list[Step]:
    """Returns the steps that need the ordering service, and then every organisation."""
    admins = [Administrator(consortium, name) for name in package_ids]
    return [
        *(partial(_announce_peer, admin) for admin in admins if not consortium.existing),
        *(partial(_approve, admin, package_ids[admin.organisation]) for admin in admins),
        partial(_commit, admins[0]),
        *(partial(_reach_every_endorser, admin) for admin in admins),
    ]


def is_committed(admin: Administrator) -> bool:
    question = lifecycle.QueryChaincodeDefinitionArgs(name=CHAINCODE).SerializeToString()
    return admin.ask(LIFECYCLE, "QueryChaincodeDefinition", question, on_channel=True).status == SUCCESS


def yet_to_approve(admin: Administrator) -> list[str]:
    if is_committed(admin):
        return []
    question = lifecycle.CheckCommitReadinessArgs(**_definition(admin.consortium)).SerializeToString()
    answer = admin.ask_for_payload(LIFECYCLE, "CheckCommitReadiness", question, on_channel=True)
    approvals = lifecycle.CheckCommitReadinessResult.FromString(answer).approvals
    return [name for name in admin.consortium.organisations if not approvals[name]]


def _definition(consortium: Consortium) -> dict[str, Any]:
    # Spelt out, since the policy of a channel that is not ours may be content with a majority.
    policy = ApplicationPolicy(signature_policy=every_peer(consortium.organisations))
    return {
        "name": CHAINCODE,
        "version": "1",
        "sequence": 1,
        "endorsement_plugin": "escc",
        "validation_plugin": "vscc",
        "validation_parameter": policy.SerializeToString(),
    }


def _join_orderer(consortium: Consortium, admin: Endpoint) -> None:
    tls = ssl.create_default_context(cadata=consortium.tls_roots[admin.organisation].decode())
    tls.load_cert_chain(consortium.tls_folder(admin) / CERTIFICATE_FILE, consortium.tls_folder(admin) / KEY_FILE)
    boundary = secrets.token_hex(16)
    head = f'--{boundary}\r\nContent-Disposition: form-data; name="config-block"; filename="block"\r\n\r\n'
    form = head.encode() + consortium.genesis().SerializeToString() + f"\r\n--{boundary}--\r\n".encode()
    connection = http.client.HTTPSConnection(admin.host, admin.port, timeout=TIMEOUT_S, context=tls)
    try:
        with closing(connection):
            headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
            connection.request("POST", "/participation/v1/channels", form, headers)
            response = connection.getresponse()
            said = response.read().decode(errors="replace").strip()
    except (OSError, http.client.HTTPException) as error:
        raise Unavailable(f"the orderer at {admin.address} does not answer: {error}") from error
    if response.status != http.client.CREATED and "channel already exists" not in said:
        raise Unavailable(f"the orderer at {admin.address} did not join the channel: {said}")


def _join_peer(admin: Administrator) -> None:
    joined = ChannelQueryResponse.FromString(admin.ask_for_payload("cscc", "GetChannels", b"")).channels
    if admin.consortium.channel not in [channel.channel_id for channel in joined]:
        admin.ask_for_payload("cscc", "JoinChain", admin.consortium.genesis().SerializeToString())


def _install(admin: Administrator, package: bytes) -> None:
    question = lifecycle.QueryInstalledChaincodeArgs(package_id=package_id(package)).SerializeToString()
    if admin.ask(LIFECYCLE, "QueryInstalledChaincode", question).status != SUCCESS:
        request = lifecycle.InstallChaincodeArgs(chaincode_install_package=package)
        admin.ask_for_payload(LIFECYCLE, "InstallChaincode", request.SerializeToString())


def _announce_peer(admin: Administrator) -> None:
    """Updates the organisation's anchor peer on the channel, if its peer now listens somewhere else."""
    peer = gossip_endpoint(admin.consortium, admin.consortium.endpoint(admin.organisation, "peer"))
    wanted = AnchorPeers(anchor_peers=[{"host": peer.host, "port": peer.port}]).SerializeToString()
    announced = admin.own_value("AnchorPeers")
    if announced != wanted:
        admin.change_own_value("AnchorPeers", announced, wanted)
        raise Unavailable(f"the channel does not know yet that {admin.organisation}'s peer is at {peer.address}")


def _approve(admin: Administrator, package: str) -> None:
    source = lifecycle.ChaincodeSource(local_package={"package_id": package})
    question = lifecycle.QueryApprovedChaincodeDefinitionArgs(name=CHAINCODE, sequence=1).SerializeToString()
    answer = admin.ask(LIFECYCLE, "QueryApprovedChaincodeDefinition", question, on_channel=True)
    # A peer that was rebuilt from blocks has only the hash of its approval. It runs the approved package by that hash.
    if _LOST_PRIVATE_DATA in answer.message:
        return _require_approved_by_hash(admin, package)
    if lifecycle.QueryApprovedChaincodeDefinitionResult.FromString(answer.payload).source != source:
        approval = lifecycle.ApproveChaincodeDefinitionForMyOrgArgs(source=source, **_definition(admin.consortium))
        admin.submit([admin.organisation], "ApproveChaincodeDefinitionForMyOrg", approval)


def _require_approved_by_hash(admin: Administrator, package: str) -> None:
    """Fabric takes no new approval from a peer that cannot read its last, so that one has to be of this package."""
    question = lifecycle.QueryInstalledChaincodeArgs(package_id=package).SerializeToString()
    answer = admin.ask_for_payload(LIFECYCLE, "QueryInstalledChaincode", question)
    if admin.consortium.channel not in lifecycle.QueryInstalledChaincodeResult.FromString(answer).references:
        raise Unavailable(
            f"{admin.organisation}'s peer was rebuilt from blocks, and is not running the approved chaincode. If it "
            "has caught up, it needs a backup made since the last renewal of certificates, or `fl-org succeed`"
        )


def _commit(admin: Administrator) -> None:
    if missing := yet_to_approve(admin):
        raise Unavailable(f"{' and '.join(missing)} must still run `fl-org join`")
    if not is_committed(admin):
        definition = lifecycle.CommitChaincodeDefinitionArgs(**_definition(admin.consortium))
        admin.submit(admin.consortium.organisations, "CommitChaincodeDefinition", definition)


def _reach_every_endorser(admin: Administrator) -> None:
    """Checks that every chaincode server is connected, by a call with no name that each must refuse."""
    with closing(admin.ledger()) as ledger, suppress(Refused):
        ledger.endorse("", b"")
