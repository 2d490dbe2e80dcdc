"""Ties a site's erased records to its requests on the ledger, so that no copy of its folder trains on them again.

A partial request commits to every record that the folder had erased when it was signed. A folder that has no list for
a request in its name is older than that request, or another copy made it. It must not train until it has the list.
"""

import hmac
from collections.abc import Iterable, Sequence, Set
from typing import TYPE_CHECKING

from chaincode import versions
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import decode, load_key, request_id, sign
from fl_nodes.erasure.list_commitment import commitment
from fl_nodes.journal import NodeFolder

if TYPE_CHECKING:  # gRPC is slow to load, and `fl-node status` needs none
    from fl_nodes.client.session import LedgerView, Membership

FORMAT = 1


def sign_request(member: "Membership", request: pb.ErasureRequest) -> pb.Signed:
    """Signs a request. A partial one commits to the erased records where the rules allow, and its list is kept."""
    if not request.partial:
        return sign(member.key, request)
    folder = member.folder
    secret, erased = _secret(folder, request), folder.forgotten()
    if can_commit(folder):
        request.records = commitment(secret, erased)
    signed = sign(member.key, request)
    folder.keep_list(_list(signed, secret, erased))
    return signed


def can_commit(folder: NodeFolder) -> bool:
    """Returns whether the rules, as this node last heard them, let a request commit to its records."""
    return versions.numbered(_heard(folder).version).commits_to_records


def requests_in_name(view: "LedgerView") -> Sequence[bytes]:
    """Returns the ids of the requests whose records this node must leave out, oldest first."""
    return view.reply.participant.requests


def hear(member: "Membership", view: "LedgerView") -> None:
    """Notes the requests in this node's name for which its folder has no list."""
    folder = member.folder
    before = _heard(folder)
    heard = api.Heard(version=view.federation.version, settled=before.settled)
    waiting = {request_id(signed): signed for signed in before.unknown}
    for which in requests_in_name(view):
        if which in before.settled:
            continue
        signed = waiting.get(which) or _partial_request(member, which)
        if signed is None or folder.has_list(which) or accept(folder, signed, folder.forgotten()):
            heard.settled.append(which)
        else:
            heard.unknown.append(signed)
    if heard != before:
        folder.keep(heard)


def missing(folder: NodeFolder) -> list[pb.Signed]:
    """Returns the requests whose lists the node still needs, by what it last heard."""
    return [signed for signed in _heard(folder).unknown if not folder.has_list(request_id(signed))]


def describe(requests: Sequence[pb.Signed]) -> str:
    ids = ", ".join(request_id(signed).hex() for signed in requests)
    return (
        f"the ledger has erasures of this site's records that this folder does not know ({ids}), so it is an older "
        "backup, a copy or a successor. It does not train until `fl-node import-erased FILE` gives it their lists"
    )


def accept(folder: NodeFolder, signed: pb.Signed, fingerprints: Set[bytes], secret: bytes = b"") -> bool:
    """Keeps these records as a request's list, if they are what it commits to. Returns whether they are."""
    request = decode(pb.ErasureRequest, signed.body)
    secret = secret or _secret(folder, request)
    fits = request.records == commitment(secret, fingerprints)
    if fits:
        folder.keep_list(_list(signed, secret, fingerprints))
    return fits


def is_uncommitted(signed: pb.Signed) -> bool:
    """Returns whether a request commits to no list, as none does that was signed under version 1 of the rules."""
    return not decode(pb.ErasureRequest, signed.body).records


def take_word(folder: NodeFolder, signed: pb.Signed) -> None:
    """Takes the records that are erased here for the list of a request that commits to none."""
    folder.keep_list(_list(signed, b"", folder.forgotten()))


def exported(folder: NodeFolder) -> api.ErasedRecords:
    """Returns all that another folder of this site needs in order to leave out the same records."""
    lists = {each.request: each for each in folder.lists()}
    erased = folder.forgotten()
    for erasure in folder.erasures():  # an earlier release kept no lists
        if erasure.options.partial and erasure.progress.HasField("request"):
            signed = erasure.progress.request
            lists.setdefault(request_id(signed), _list(signed, b"", erased))
    id_column = folder.require(api.Setup).id_column
    return api.ErasedRecords(format=FORMAT, id_column=id_column, fingerprints=sorted(erased), lists=lists.values())


def _partial_request(member: "Membership", which: bytes) -> pb.Signed | None:
    """Returns a request as it was signed, unless it needs no list: it is a full one, or this folder made it."""
    if any(request_id(erasure.progress.request) == which for erasure in member.folder.erasures()):
        return None
    request = member.read(request=which).reply.request
    return request.statement if request.partial else None


def _secret(folder: NodeFolder, request: pb.ErasureRequest) -> bytes:
    """Derives a list's secret from the node's key, so that any backup of the folder can check the list."""
    key = load_key(folder.signing_key).private_bytes_raw()
    return hmac.digest(key, b"fedwitness erased list\0" + request.signed_ms.to_bytes(8), "sha256")


def _list(signed: pb.Signed, secret: bytes, fingerprints: Iterable[bytes]) -> api.ErasedRecords.List:
    return api.ErasedRecords.List(request=request_id(signed), secret=secret, fingerprints=sorted(fingerprints))


def _heard(folder: NodeFolder) -> api.Heard:
    return folder.kept(api.Heard) or api.Heard()
