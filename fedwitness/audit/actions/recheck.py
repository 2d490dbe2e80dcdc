"""Repeats a leaver's test on the model's file, to see whether the gateway's signed answers were that model's."""

from contextlib import closing
from pathlib import Path

import numpy as np

from chaincode.erasure import lineage
from chaincode.watermark import coin, hypothesis_test
from fedwitness.audit.evidence.auditor import Auditor
from fedwitness.audit.evidence.load import Evidence
from fl_core.base.errors import BadInput, Unavailable, require_format
from fl_core.messages import armour, predictions
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.node_pb2 import ProbeFile
from fl_core.messages.signing import decode, encode
from fl_core.tensors.definition import read_definition

# Processors round differently, so an answer is false only if its logit trails the best by more than this,
MARGIN = 0.05
RELATIVE_MARGIN = 0.01  # plus this share of the largest logit's size.

CAUTION = (
    "{} signed answers differ from this code's. The ledger fixes a model's tensors and not its code, so other code "
    "than the federation's would do that too. A recheck cannot be withdrawn. Record it?"
)


def repeat_test(evidence: Evidence, path: Path, model_code: str, device: str) -> pb.Recheck:
    probes, state = armour.load(path, ProbeFile), evidence.state()
    require_format(path, probes.format, predictions.PROBES_FORMAT)
    request, signed = state.requests.get(probes.request), state.outcomes.get(probes.request)
    if request is None or signed is None:
        raise Unavailable(f"the ledger has no test for request {probes.request.hex()}; `audit record` adds one")
    outcome = decode(pb.Outcome, signed.body)
    answers = hypothesis_test.read_answers(state, outcome)
    salted = len(probes.salt) == coin.SALT_SIZE
    if not salted or [coin.probe_digest(probes.salt, probe) for probe in probes.inputs] != answers.probes:
        raise BadInput(f"the probes in {path} are not those that the gateway answered")
    if retiring := lineage.retired_under(state, request.test.model_round):
        raise Unavailable(f"the tested model has since been erased under request {retiring.hex()}")

    from fl_nodes.ml.loaded_model import LoadedModel  # the one part of an audit that needs PyTorch

    definition = state.federation.charter.definition
    with evidence.files([definition, answers.model]) as store:
        loaded_model = LoadedModel(read_definition(store, definition), device, model_code)
        loaded_model.load(store.read(answers.model))
    logits = loaded_model.logits(predictions.unpack(probes.inputs, loaded_model.definition.input_shape))
    marks = hypothesis_test.marks_of(state, request.mark, outcome.seed)
    return pb.Recheck(
        request=request.id,
        counts=hypothesis_test.count(logits.argmax(axis=1).tolist(), outcome.labels, marks),
        false_answers=sum(map(is_false, logits, answers.labels)),
    )


def is_false(logits: np.ndarray, answer: int) -> bool:
    if answer >= len(logits):
        return True
    return bool(logits.max() - logits[answer] > MARGIN + RELATIVE_MARGIN * np.abs(logits).max())


def record(auditor: Auditor, found: pb.Recheck) -> None:
    with closing(auditor.connect()) as ledger:
        ledger.submit("recheck", encode(found))
