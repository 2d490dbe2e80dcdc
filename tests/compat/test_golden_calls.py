"""Under version 1 the contract reads, writes, returns and refuses exactly what the first release did.

Peers on two releases endorse the same transactions, so even a key that is only read must be the same.
"""

import json

import pytest
from support.golden import HISTORIES
from support.noting_state import NotingState, WorkOnEveryFile

from chaincode.contract import execute
from chaincode.rounds.jobs import compute
from fl_core.ledger.contract_api import Call, Caller, Refused
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import encode
from fl_core.store.api import open_store


@pytest.mark.parametrize("history", HISTORIES)
def test_every_call_has_the_same_effects(golden, history):
    store, records = open_store(golden / history / "every-file"), {}
    for number, line in enumerate((golden / history / "calls.jsonl").read_text().splitlines(), 1):
        then, state, work = json.loads(line), NotingState(records), WorkOnEveryFile(store, compute)
        organisation, roles, certificate = then["caller"]
        caller = Caller(organisation, frozenset(roles), bytes.fromhex(certificate))
        call = Call(then["function"], bytes.fromhex(then["argument"]), caller, "", then["time_ms"])
        try:
            effects = state.effects(execute(call, state, work), work)
        except Refused as refusal:
            assert then["effects"] is None, f"call {number}, {call.function}, is now refused: {refusal}"
        else:
            assert effects == then["effects"], f"call {number}, {call.function}"
        if then["recorded"]:
            state.commit()


def test_large_and_odd_rounds_give_the_same_models(golden):
    store = open_store(golden / "jobs/large/every-file")
    for number, line in enumerate((golden / "jobs/large/jobs.jsonl").read_text().splitlines(), 1):
        then = json.loads(line)
        assert encode(compute(store, job_from(then["job"]), publish=False)).hex() == then["result"], f"job {number}"


def job_from(text):
    """Reads a job of the first release, which had a flag for each kind that today's names by its purpose."""
    job = pb.Job.FromString(bytes.fromhex(text))
    if job.purpose:  # the same field was `correction`
        job.purpose = pb.Round.SUBTRACT
        for each in job.inputs:
            each.weight = 1
    elif any(each.stored for each in job.inputs):
        job.purpose = pb.Round.CALIBRATE
    return job
