"""Closes a sealed round: says what each endorser must compute, and records the result."""

from chaincode.erasure import shares, unlearning
from chaincode.erasure.methods import method_behind
from chaincode.rounds import lifecycle
from chaincode.rounds.jobs import Work
from chaincode.state import LedgerState, statement_of
from fl_core.ledger.contract_api import Call, Refused
from fl_core.messages.generated import records_pb2 as pb


def job_of(state: LedgerState, round_: pb.Round) -> pb.Job:
    """Returns a round's job, from records that never change once it is sealed, so an audit can ask again later."""
    job = pb.Job(
        definition=state.federation.charter.definition,
        base_model=round_.base_model,
        context=state.federation.id + round_.number.to_bytes(4),
        aggregation=round_.aggregation,
        robustness=round_.robustness,
        purpose=round_.purpose,
    )
    if round_.corrects:
        job.inputs.extend(shares.terms(state, round_))
    else:
        for update in state.updates.all(round_.number):
            job.inputs.add(update=statement_of(update).update, weight=update.weight)
    method_behind(round_.purpose).add_inputs(state, round_, job)
    return job


def close(state: LedgerState, call: Call, closing: pb.Closing, work: Work) -> pb.Result:
    round_ = state.open_round
    if round_ is None or round_.number != closing.round or round_.status != pb.Round.SEALED:
        raise Refused(f"round {closing.round} is not sealed")
    job = job_of(state, round_)
    result = work.result(job)
    round_.left_out.extend(result.left_out)
    if not result.model:
        lifecycle.give_up(state, call, round_, pb.Round.NO_USABLE_UPDATE)
    else:
        _publish(state, call, round_, job, result)
    if closing.open_next and lifecycle.next_purpose(state.federation, state.head) is not None:
        lifecycle.open_round(state, call, pb.RoundNumber(round=round_.number + 1))
    return result


def _publish(state: LedgerState, call: Call, round_: pb.Round, job: pb.Job, result: pb.Result) -> None:
    head = state.head
    round_.model = result.model
    if not round_.corrects:
        left_out = {entry.update for entry in result.left_out}
        weights = [entry.weight for entry in job.inputs if entry.update not in left_out]
        round_.accumulators.extend(result.accumulators)
        round_.used, round_.total_weight = len(weights), sum(weights)
        if not (round_.purpose == pb.Round.REOPENED and state.in_force.marking_adds_no_depth):
            head.depth += round_.stands_for or 1
    if round_.purpose == pb.Round.REOPENED:
        for reopening in list(head.reopenings):
            reopening.rounds_left -= 1
            if not reopening.rounds_left:
                head.reopenings.remove(reopening)
    round_.depth, head.model_round = head.depth, round_.number
    state.files.put(pb.FileRecord(round=round_.number), result.model)
    lifecycle.end(state, call, round_, pb.Round.CLOSED)
    if round_.corrects:
        unlearning.finish_correction(state, round_)
