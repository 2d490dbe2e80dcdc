"""The audit of a ledger that ten real nodes have trained on Fabric for 100 rounds."""

import statistics
from contextlib import closing
from functools import partial

from benchmarks import federation
from benchmarks.bench import BIN, Bench, Benchmark, Figures, timed
from benchmarks.inputs import write_inputs
from benchmarks.job import Job
from benchmarks.table import Row, Target
from chaincode.rounds.close import job_of
from chaincode.rounds.jobs import compute
from fedwitness.audit.check_result import Status, worst
from fedwitness.audit.checks.rounds import check_round
from fedwitness.audit.evidence.auditor import Auditor
from fedwitness.audit.evidence.checkpoint import Chain
from fedwitness.audit.evidence.load import live
from fl_core.base.errors import Failed
from fl_core.ledger.world_state import WorldState
from fl_core.store.api import open_store


def _ours(bench: Bench) -> Figures:
    job, repeats = Job(str(bench.folder), "mlp", *bench.size((10, 10, 100), (3, 3, 5))), bench.size(3, 1)
    write_inputs(bench, job, limit=32)
    federation.fabric_up(bench)
    federation.train(bench, job)
    verify = partial(bench.seconds, BIN / "audit", "verify", "--round", job.rounds // 2)
    auditor = Auditor(bench.folder / "federation")
    return {
        "cold": statistics.median(verify("--fresh") for _ in range(repeats)),
        "warm": statistics.median(verify() for _ in range(repeats)),
        "rate": statistics.median(_validation_rate(bench, auditor, attempt) for attempt in range(repeats)),
        **_recomputation(auditor),
    }


def _validation_rate(bench: Bench, auditor: Auditor, attempt: int) -> float:
    """From blocks in memory to a new checkpoint on disk."""
    with closing(auditor.connect()) as ledger:
        blocks = list(ledger.blocks(0))
    with closing(WorldState(bench.folder / f"checkpoint{attempt}")) as state:
        chain = Chain(state, auditor.genesis)

        def validate() -> None:
            with chain.replay.batch():
                chain.extend(blocks, 0, "the ledger")

        return sum(len(block.data.data) for block in blocks) / timed(validate)


def _recomputation(auditor: Auditor) -> Figures:
    """Each round as the audit checks it and as an endorser computes it, in turn."""
    audits, endorsers, store = [], [], open_store(auditor.folder)
    with live(auditor) as evidence:
        for round_ in evidence.state().rounds.all()[1:]:
            if worst(check_round(evidence, round_)) != Status.PASSED:
                raise Failed(f"round {round_.number} did not pass its audit")
            audits.append(timed(partial(check_round, evidence, round_)))
            endorsers.append(timed(partial(compute, store, job_of(evidence.state(), round_), publish=True)))
    return {"recompute": statistics.median(audits), "compute": statistics.median(endorsers)}


AUDIT = Benchmark(
    [
        Row("`audit verify --round 50`, 100 rounds of 10 on Fabric", "cold", Target("under", 3)),
        Row("the same, from its checkpoint", "warm", Target("under", 1)),
        Row("transactions validated, the contract's replay included", "rate", Target("at least", 500), unit="rate"),
        Row("recomputing and checking a round", "recompute", Target("within", 1), "the chaincode's own", "compute"),
    ],
    {"ours": _ours},
)
