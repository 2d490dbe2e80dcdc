"""Repeats a leaver's test on the model's file, to see whether the gateway's signed answers were that model's.

This is the one part of an audit that needs PyTorch.
"""

from importlib.util import find_spec

from chaincode.erasure import lineage
from chaincode.state import LedgerState
from chaincode.watermark import hypothesis_test
from fedwitness.audit.evidence.auditor import Files
from fl_core.base.errors import BadInput, Unavailable
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.node_pb2 import ProbeFile
from fl_core.messages.signing import decode
from fl_core.tensors.definition import read_definition
from fl_nodes.watermark.messages import probes_in

_FROM_THE_LEAVER = "the leaver's `fl-node export-probes` writes them for `audit recheck --probes`"


def repeat_test(
    state: LedgerState,
    files: Files,
    request: pb.Request,
    *,
    model_code: str = "",
    device: str = "cpu",
    exported: ProbeFile | None = None,
) -> pb.Recheck:
    """Returns what the tested model itself answers, and how many signed answers it cannot have given.

    The probes come from the store, or from the leaver's `exported` file. Raises Unavailable, with the reason, if the
    test cannot be repeated. Nothing is recorded.
    """
    signed = state.outcomes.get(request.id)
    if signed is None:
        raise Unavailable(f"the ledger has no test for request {request.id.hex()}; `audit record` adds one")
    if retiring := lineage.retired_under(state, request.test.model_round):
        raise Unavailable(f"the tested model has since been erased under request {retiring.hex()}")
    source = _stored_probes(files, request.mark) if exported is None else exported
    if find_spec("torch") is None:
        raise Unavailable("running the model needs PyTorch; install fedwitness with its extra, as '.[torch]'")

    from fl_nodes.ml.loaded_model import LoadedModel
    from fl_nodes.watermark.asking import ask

    outcome = decode(pb.Outcome, signed.body)
    answers, definition = hypothesis_test.read_answers(state, outcome), state.federation.charter.definition
    with files([definition, answers.model]) as store:
        loaded_model = LoadedModel(read_definition(store, definition), device, model_code)
        loaded_model.load(store.read(answers.model))
    replies = ask(loaded_model, probes_in(source, loaded_model.definition.input_shape))
    if [reply.digest for reply in replies] != answers.probes:
        problem = Unavailable if exported is None else BadInput
        raise problem("these probes are not those that the gateway answered")
    marks = hypothesis_test.marks_of(state, request.mark, outcome.seed)
    return pb.Recheck(
        request=request.id,
        counts=hypothesis_test.count([reply.answer for reply in replies], outcome.labels, marks),
        false_answers=sum(not reply.allows(answer) for reply, answer in zip(replies, answers.labels, strict=True)),
    )


def _stored_probes(files: Files, mark: pb.Mark) -> ProbeFile:
    if not mark.probes:
        raise Unavailable(f"these probes were made from records, so they are not stored; {_FROM_THE_LEAVER}")
    with files([mark.probes]) as store:
        if not store.has(mark.probes):
            raise Unavailable(f"the probes, file {mark.probes.hex()}, are not in the store; {_FROM_THE_LEAVER}")
        return ProbeFile(seeded=store.read(mark.probes))
