"""Runs `fl-node check`: tries everything that `start` needs, and reports all that is wrong at once.

It writes nothing, and all that leaves the machine is a TLS handshake with the gateway.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from cryptography import x509

from fl_core.base.clock import now_ms, stamp
from fl_core.base.errors import BadInput, Failed, Problem
from fl_core.base.text import excerpt
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import decode
from fl_nodes.client.link import GrpcLink
from fl_nodes.client.session import federation_of, require_in_date, trust_root
from fl_nodes.commands import start
from fl_nodes.data import BadData, SiteData
from fl_nodes.data.reader import shown
from fl_nodes.erasure import erased_lists
from fl_nodes.journal import NodeFolder
from fl_nodes.ml.loaded_model import LoadedModel
from fl_nodes.ml.task_data import NO_SUBJECTS
from fl_nodes.training.learner import Learner
from fl_nodes.watermark import CannotMark

_USUAL_MAGNITUDE = 100  # inputs beyond this are seldom scaled, and SGD diverges on them
_SAMPLE = 1024


@dataclass(frozen=True)
class PreflightResult:
    """The result of one preflight check."""

    name: str
    result: str  # ok, warning, failed or skipped
    lines: list[str]
    exit_status: int = 0


def check(folder: NodeFolder, invite_file: Path | None, given: api.Setup) -> list[PreflightResult]:
    """Checks the model, the data, one training step, the certificate and the connection."""
    invite, setup = start.choose_invite(folder, invite_file), start.choose_setup(folder, given)
    loaded_model = cache(lambda: start.load_model(invite, setup))
    records = cache(lambda: start.read_records(invite, setup))
    forgotten = cache(lambda: records().erased(start.forgotten_in(folder)))
    model = _attempt("model", lambda: _model(loaded_model()))
    definition = start.definition_in(invite)
    describe = _items if definition.task else _data
    data = _attempt("data", lambda: describe(records(), definition, setup, forgotten()))
    learner = cache(lambda: Learner(loaded_model(), records().examples.without(forgotten()), setup))
    if folder.is_enrolled and (lacking := erased_lists.missing(folder)):
        data = PreflightResult("data", "failed", [erased_lists.describe(lacking)], 2)
    if model.exit_status or data.exit_status:
        step = PreflightResult("step", "skipped", ["it needs the model and the data"], 3)
    else:
        step = _attempt("step", lambda: _step(learner()))
    marking = [_watermark(learner())] if definition.task and not step.exit_status else []
    certificate = _attempt("certificate", lambda: _certificate(folder, invite))
    return [model, data, step, *marking, certificate, _attempt("connection", lambda: _connection(folder, invite))]


def exit_status(findings: list[PreflightResult]) -> int:
    return min((finding.exit_status for finding in findings if finding.exit_status), default=0)


def facts(findings: list[PreflightResult]) -> dict[str, Any]:
    return {finding.name: {"result": finding.result, "details": finding.lines} for finding in findings}


def render(findings: list[PreflightResult]) -> str:
    lines = [
        f"{finding.name:<13}{finding.result if finding.result == 'ok' else finding.result.upper():<9}"
        + ("\n" + " " * 22).join(map(excerpt, finding.lines))
        for finding in findings
    ]
    return "\n".join([*lines, "Not ready." if exit_status(findings) else "Ready for `fl-node start`."])


def _attempt(name: str, test: Callable[[], Iterator[str]]) -> PreflightResult:
    try:
        return PreflightResult(name, "ok", list(test()))
    except Problem as problem:
        lines = problem.faults if isinstance(problem, BadData) else [str(problem)]
        return PreflightResult(name, "failed", lines, problem.exit_status)


def _model(loaded_model: LoadedModel) -> Iterator[str]:
    definition, parameters = loaded_model.definition, list(loaded_model.module.parameters())
    count = sum(parameter.numel() for parameter in parameters)
    yield f"{loaded_model.code or definition.model} has the federation's tensors, with {count:,} parameters"
    if definition.frozen_base:
        frozen = sum(parameter.numel() for parameter in parameters if not parameter.requires_grad)
        yield f"{frozen:,} of them are frozen, match the federation's digest, and are never sent"


def _items(
    records: SiteData, definition: pb.Definition, setup: api.Setup, forgotten: frozenset[bytes]
) -> Iterator[str]:
    items = records.examples.without(forgotten)
    whose = f"of {len(set(items.fingerprints())):,} subjects" if items.has_subjects else f"but {NO_SUBJECTS}"
    yield f"{len(items):,} items in {setup.data}, {whose}"
    yield from start.erasure_notes(records, forgotten)


def _watermark(learner: Learner) -> PreflightResult:
    """Says whether a leaver could mark the model. A site can train without that, so it is only a warning."""
    try:
        learner.require_markable()
    except CannotMark as refusal:
        return PreflightResult("watermark", "warning", [refusal.reason, "a leaver's verdict will rest on lineage"])
    return PreflightResult("watermark", "ok", ["probes can be made, answered and taught"])


def _data(records: SiteData, definition: pb.Definition, setup: api.Setup, forgotten: frozenset[bytes]) -> Iterator[str]:
    examples = records.examples.without(forgotten)
    counts = Counter(examples.labels.tolist())
    inputs = examples.batch(slice(None, None, math.ceil(len(examples) / _SAMPLE)))[0]
    yield (
        f"{len(examples):,} {records.kind} in {setup.data}, as inputs of shape {list(definition.input_shape)} "
        f"from about {inputs.min():.3g} to {inputs.max():.3g}"
    )
    yield shown([f"{name}: {counts[index]:,}" for index, name in enumerate(definition.classes)], 20)
    yield from [*records.notes, *start.erasure_notes(records, forgotten)]
    if inputs.abs().max() > _USUAL_MAGNITUDE:
        yield "inputs this large seldom train well; scale them, or ask the operator for `mean` and `std`"
    copies = len(examples) - len(set(examples.fingerprints()))
    if copies and setup.id_column:
        yield f"{copies:,} records have the {setup.id_column} of an earlier one, and would be erased with it"
    elif copies:
        advice = "; --id-column tells rows apart" if records.rows else ""
        yield f"{copies:,} records cannot be told from an earlier one, and would be erased with it{advice}"


def _step(learner: Learner) -> Iterator[str]:
    loss = learner.try_step().loss
    if loss == math.inf:
        raise BadInput("one step gave a loss that is not finite; check the inputs' scale, the model and --precision")
    yield f"one batch trained on {learner.processor}" + ("" if loss is None else f", with loss {loss:.3f}")


def _certificate(folder: NodeFolder, invite: api.Invite) -> Iterator[str]:
    federation_of(invite)
    genesis = trust_root(invite.genesis_block)[0]
    if folder.is_enrolled:
        require_in_date(folder)
        what = "this node's certificate"
        certificate = x509.load_pem_x509_certificate(folder.require(api.Credentials).certificate)
        expires_ms = int(1000 * certificate.not_valid_after_utc.timestamp())
    else:
        what, expires_ms = "the invite", decode(pb.Ticket, invite.approvals[0].ticket.body).expires_ms
        if expires_ms <= now_ms():
            raise Failed(f"the invite expired at {stamp(expires_ms)}; ask the operator for a new one")
    yield f"{what} is valid until {stamp(expires_ms)}"
    yield f"genesis {genesis.hex()} (compare it with another organisation's)"


def _connection(folder: NodeFolder, invite: api.Invite) -> Iterator[str]:
    own = (folder.require(api.Credentials), folder.tls_key.read_bytes()) if folder.is_enrolled else ()
    with closing(GrpcLink(invite, *own)) as link:
        link.shake_hands()
    yield f"{invite.address} showed the gateway's certificate, and accepted ours"
