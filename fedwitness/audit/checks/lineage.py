"""Shows what one model descends from, and what it owes to each erasure request, for `audit lineage`."""

import hashlib
from pathlib import Path
from typing import Any

from chaincode.erasure import lineage
from chaincode.verdict_text import LINEAGES
from fedwitness.audit.check_result import counted, spans
from fedwitness.audit.checks.examination import Examination
from fedwitness.audit.checks.rounds import TASKS
from fl_core.base.errors import BadInput, Unavailable
from fl_core.messages.generated import records_pb2 as pb


def round_of_file(examination: Examination, path: Path) -> int:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
    found = examination.state.files.get(digest)
    if found is None or examination.state.rounds[found.round].model != digest:
        raise Unavailable(
            f"the ledger has no model with the digest of {path}, {digest.hex()}, so its lineage is unknown. "
            "A model that was saved again or trained further has another digest"
        )
    return found.round


def lineage_of(examination: Examination, number: int) -> dict[str, Any]:
    state, round_ = examination.state, examination.ended_round(number)
    if round_.status != pb.Round.CLOSED:
        raise BadInput(f"round {number} was abandoned, so it made no model")
    line = lineage.line(state, number)
    ancestry = lineage.ancestry(line)
    return {
        "round": number,
        "model": round_.model.hex(),
        "current": number == state.head.model_round,
        "retired_under": lineage.retired_under(state, number).hex() or None,
        "line": [
            {
                "round": each.number,
                "task": TASKS[each.purpose],
                "model": each.model.hex(),
                "updates": each.used + len(each.left_out),
                "lengths_from": sorted(set(each.stored_in)),
            }
            for each in line
        ],
        "requests": [
            {
                "request": request.id.hex(),
                "lineage": pb.Lineage.Name(lineage.classify(line, request)).lower(),
                "covered_rounds": sorted(ancestry.intersection(request.rounds)),
            }
            for request in examination.requests()
        ],
    }


def render(found: dict[str, Any]) -> str:
    state = "the current model" if found["current"] else "an earlier model"
    state = f"RETIRED under request {found['retired_under']}" if found["retired_under"] else state
    lines = [f"The model of round {found['round']} is {state}. Its line:"]
    lines += [
        f"  round {each['round']:<5} {each['model'][:16]}  {each['task']}"
        + (f", {counted(each['updates'], 'update')}" if each["updates"] else "")
        + (f", with lengths from retired rounds {spans(each['lengths_from'])}" if each["lengths_from"] else "")
        for each in found["line"]
    ]
    for each in found["requests"]:
        owed = f" (rounds {spans(each['covered_rounds'])})" if each["covered_rounds"] else ""
        lines.append(f"For request {each['request']} it is {LINEAGES[getattr(pb, each['lineage'].upper())]}{owed}.")
    return "\n".join(lines)
