"""From running servers to a working channel: join it, then install, approve and commit the chaincode.

Each step looks first at what has been done, so all may be repeated after a failure or a restart. One that
cannot be done yet raises `Unavailable`.
"""

import http.client
import secrets
import ssl
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial

import grpc
from fabric_protos.peer.lifecycle import lifecycle_pb2 as lifecycle
from fabric_protos.peer.policy_pb2 import ApplicationPolicy
from fabric_protos.peer.proposal_response_pb2 import Response
from fabric_protos.peer.query_pb2 import ChannelQueryResponse
from google.protobuf.message import Message

from ledger.client import FabricLedger
from ledger.consortium import Consortium, Endpoint
from ledger.contract import CHAINCODE, CHANNEL, Refused
from ledger.genesis import ENDORSEMENT_POLICY
from ledger.identity import CERTIFICATE_FILE, KEY_FILE
from ledger.peers import Peer, complaints
from ledger.proposal import propose
from network.configuration import chaincode_package, package_id
from wire.errors import Unavailable

Step = Callable[[], None]

_LIFECYCLE = "_lifecycle"
_TIMEOUT_S = 20
_DEFINITION = {
    "name": CHAINCODE,
    "version": "1",
    "sequence": 1,
    "endorsement_plugin": "escc",
    "validation_plugin": "vscc",
    "validation_parameter": ApplicationPolicy(channel_config_policy_reference=ENDORSEMENT_POLICY).SerializeToString(),
}


def steps(consortium: Consortium) -> list[Step]:
    return [
        *(partial(_join_orderer, consortium, admin) for admin in consortium.serving("orderer-admin")),
        *(
            partial(step, consortium, organisation)
            for step in (_join_peer, _install, _approve)
            for organisation in consortium.organisations
        ),
        partial(_commit, consortium),
        *(partial(_reach_every_endorser, consortium, name) for name in consortium.organisations),
    ]


def _join_orderer(consortium: Consortium, admin: Endpoint) -> None:
    tls = ssl.create_default_context(cadata=consortium.tls_roots[admin.organisation].decode())
    tls.load_cert_chain(consortium.tls_folder(admin) / CERTIFICATE_FILE, consortium.tls_folder(admin) / KEY_FILE)
    boundary = secrets.token_hex(16)
    head = f'--{boundary}\r\nContent-Disposition: form-data; name="config-block"; filename="block"\r\n\r\n'
    form = head.encode() + consortium.genesis().SerializeToString() + f"\r\n--{boundary}--\r\n".encode()
    connection = http.client.HTTPSConnection(admin.host, admin.port, timeout=_TIMEOUT_S, context=tls)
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


def _join_peer(consortium: Consortium, organisation: str) -> None:
    joined = _done(_ask(consortium, organisation, "cscc", "GetChannels", b""))
    if CHANNEL not in [channel.channel_id for channel in ChannelQueryResponse.FromString(joined).channels]:
        _done(_ask(consortium, organisation, "cscc", "JoinChain", consortium.genesis().SerializeToString()))


def _install(consortium: Consortium, organisation: str) -> None:
    question = lifecycle.QueryInstalledChaincodeArgs(package_id=package_id()).SerializeToString()
    if _ask(consortium, organisation, _LIFECYCLE, "QueryInstalledChaincode", question).status != 200:
        package = lifecycle.InstallChaincodeArgs(chaincode_install_package=chaincode_package())
        _done(_ask(consortium, organisation, _LIFECYCLE, "InstallChaincode", package.SerializeToString()))


def _approve(consortium: Consortium, organisation: str) -> None:
    question = lifecycle.QueryApprovedChaincodeDefinitionArgs(name=CHAINCODE, sequence=1)
    if not _holds(consortium, organisation, "QueryApprovedChaincodeDefinition", question):
        source = lifecycle.ChaincodeSource(local_package={"package_id": package_id()})
        approval = lifecycle.ApproveChaincodeDefinitionForMyOrgArgs(source=source, **_DEFINITION)
        _submit(consortium, [organisation], "ApproveChaincodeDefinitionForMyOrg", approval)


def _commit(consortium: Consortium) -> None:
    question = lifecycle.QueryChaincodeDefinitionArgs(name=CHAINCODE)
    if not _holds(consortium, consortium.operator, "QueryChaincodeDefinition", question):
        definition = lifecycle.CommitChaincodeDefinitionArgs(**_DEFINITION)
        _submit(consortium, consortium.organisations, "CommitChaincodeDefinition", definition)


def _reach_every_endorser(consortium: Consortium, organisation: str) -> None:
    """The shim refuses a call with no name, so a refusal shows that every chaincode server is connected."""
    ledger = FabricLedger(consortium, consortium.identity(organisation, "admin"), patience=0)
    with closing(ledger), suppress(Refused):
        ledger.endorse("", b"")


def _submit(consortium: Consortium, endorsers: Sequence[str], function: str, argument: Message) -> None:
    admin = consortium.identity(endorsers[0], "admin")
    ledger = FabricLedger(
        consortium, admin, chaincode=_LIFECYCLE, endorsers=endorsers, patience=0, commit_patience=_TIMEOUT_S
    )
    with closing(ledger):
        ledger.submit(function, argument.SerializeToString())


def _holds(consortium: Consortium, organisation: str, function: str, question: Message) -> bool:
    return _ask(consortium, organisation, _LIFECYCLE, function, question.SerializeToString(), CHANNEL).status == 200


def _ask(
    consortium: Consortium,
    organisation: str,
    chaincode: str,
    function: str,
    argument: bytes,
    channel: str = "",
) -> Response:
    """A call to one peer's system chaincode, by its administrator."""
    admin = consortium.identity(organisation, "admin")
    proposal = propose(admin, function, argument, chaincode=chaincode, channel=channel)
    with closing(Peer(consortium, organisation)) as peer:
        try:
            return peer.endorser.ProcessProposal(proposal.signed, timeout=_TIMEOUT_S).response
        except grpc.RpcError as error:
            raise Unavailable(str(complaints(error, peer)[0])) from error


def _done(response: Response) -> bytes:
    if response.status != 200:
        raise Unavailable(f"a peer answered: {response.message}")
    return response.payload
