"""Closes a sealed round: says what each endorser must compute, and records the result."""

from chaincode import correction, replay, rounds, unlearning
from chaincode.lineage import CORRECTIONS
from chaincode.records import Records, statement_of
from chaincode.work import Work
from ledger.contract import Call, Refused
from wire import records_pb2 as pb


def job_of(records: Records, round_: pb.Round) -> pb.Job:
    """Returns a round's job, from records that never change once it is sealed, so an audit can ask again later."""
    job = pb.Job(
        definition=records.federation.charter.definition,
        base_model=round_.base_model,
        context=records.federation.id + round_.number.to_bytes(4),
        aggregation=round_.aggregation,
        robustness=round_.robustness,
        correction=round_.task in CORRECTIONS,
    )
    if job.correction:
        job.inputs.extend(correction.terms(records, round_))
    else:
        for update in records.updates.all(round_.number):
            job.inputs.add(update=statement_of(update).update, weight=update.weight)
    if round_.task == pb.Round.CALIBRATE:
        replay.add_lengths(records, round_, job)
    return job


def close(records: Records, call: Call, closing: pb.Closing, work: Work) -> pb.Result:
    round_ = records.open_round
    if round_ is None or round_.number != closing.round or round_.status != pb.Round.SEALED:
        raise Refused(f"round {closing.round} is not sealed")
    job = job_of(records, round_)
    result = work.result(job)
    round_.left_out.extend(result.left_out)
    if not result.model:
        rounds.give_up(records, call, round_, pb.Round.NO_USABLE_UPDATE)
    else:
        _publish(records, call, round_, job, result)
    if closing.open_next and rounds.next_task(records.federation, records.head) is not None:
        rounds.open_round(records, call, pb.RoundNumber(round=round_.number + 1))
    return result


def _publish(records: Records, call: Call, round_: pb.Round, job: pb.Job, result: pb.Result) -> None:
    head = records.head
    round_.model = result.model
    if not job.correction:
        left_out = {entry.update for entry in result.left_out}
        weights = [entry.weight for entry in job.inputs if entry.update not in left_out]
        round_.accumulators.extend(result.accumulators)
        round_.used, round_.total_weight = len(weights), sum(weights)
        head.depth += round_.stands_for or 1
    if round_.task == pb.Round.REOPENED:
        for reopening in list(head.reopenings):
            reopening.rounds_left -= 1
            if not reopening.rounds_left:
                head.reopenings.remove(reopening)
    round_.depth, head.model_round = head.depth, round_.number
    records.files.put(pb.FileRecord(round=round_.number), result.model)
    rounds.end(records, call, round_, pb.Round.CLOSED)
    if job.correction:
        unlearning.finish_correction(records, round_)
