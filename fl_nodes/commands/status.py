"""Runs `fl-node status`, which reads the node's folder and needs no gateway."""

from typing import Any

from filelock import Timeout

from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import load_key, pseudonym, public, request_id
from fl_nodes.erasure import erased_lists
from fl_nodes.journal import Erasure, ErasureStage, NodeFolder


def status_of(folder: NodeFolder) -> dict[str, Any]:
    from fabric_protos.common.common_pb2 import Block

    from fl_core.ledger.protocol.blocks import header_hash

    folder.require(api.Credentials)
    invite, turns = folder.require(api.Invite), folder.turns()
    try:
        with folder.running:
            running = False
    except Timeout:
        running = True
    return {
        "federation": pb.Definition.FromString(invite.definition).name,
        "gateway": invite.address,
        "genesis": header_hash(Block.FromString(invite.genesis_block).header).hex(),
        "participant": pseudonym(public(load_key(folder.signing_key))).hex(),
        "running": running,
        "data": folder.require(api.Setup).data,
        "records_erased": len(folder.forgotten()),
        "lists_lacking": [request_id(signed).hex() for signed in erased_lists.missing(folder)],
        "turns": len(turns),
        "included": [turn.round for turn in turns if turn.proof],
        "not_included": {turn.round: turn.outcome for turn in turns if turn.outcome and not turn.proof},
        "requests": [_request(erasure) for erasure in folder.erasures()],
    }


def _request(erasure: Erasure) -> dict[str, Any]:
    which = None if erasure.stage is ErasureStage.MARKING else request_id(erasure.progress.request).hex()
    return {"id": which, "partial": erasure.options.partial, "state": erasure.stage.value}


def render(status: dict[str, Any]) -> str:
    lines = [
        f"federation   {status['federation']!r} at {status['gateway']}",
        f"genesis      {status['genesis']}",
        f"participant  {status['participant']}, {'running' if status['running'] else 'not running'}",
        f"data         {status['data']}"
        + (f", less {status['records_erased']} erased records" if status["records_erased"] else ""),
        f"rounds       included with a verified proof in {len(status['included'])} of its {status['turns']}",
    ]
    lines += [f"round {number:<7}{outcome}" for number, outcome in status["not_included"].items()]
    for request in status["requests"]:
        kind = "partial" if request["partial"] else "full"
        lines.append(f"request      {request['id'] or 'not yet made'} ({kind} erasure): {request['state']}")
    for which in status["lists_lacking"]:
        lines.append(f"request      {which} is not known here: NOT TRAINING until `fl-node import-erased` has its list")
    return "\n".join(lines)
