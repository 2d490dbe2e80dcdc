"""Checks one round, from its selection through to its model's bytes."""

from collections.abc import Sequence, Set

from audit.evidence import Evidence
from audit.findings import Finding, Status, counted
from audit.packed import require_intact
from chaincode import accumulator, lineage, rounds
from chaincode.closing import job_of
from chaincode.work import compute, files_of
from wire import records_pb2 as pb
from wire.errors import Failed
from wire.store import MissingFile, Store, WrongFile

FILES, AGGREGATE, ACCUMULATOR = "files", "aggregate", "accumulator"
TASKS = {
    pb.Round.INITIAL: "initial model",
    pb.Round.TRAIN: "training",
    pb.Round.RETRAIN: "retraining",
    pb.Round.REOPENED: "training, reopened for a leaver",
    pb.Round.SCALE: "unlearning by scaling",
    pb.Round.SUBTRACT: "unlearning by subtraction",
    pb.Round.RAPID_RETRAIN: "rapid retraining",
    pb.Round.CALIBRATE: "FedEraser's calibration",
}


def check_round(evidence: Evidence, round_: pb.Round) -> list[Finding]:
    """Returns the result of each check of a round that has ended."""
    return _Checks(evidence, round_).run()


class _Checks:
    """The checks of one round."""

    def __init__(self, evidence: Evidence, round_: pb.Round) -> None:
        self._evidence, self._records, self._round = evidence, evidence.records(), round_

    def run(self) -> list[Finding]:
        round_, trained = self._round, self._round.task not in lineage.CORRECTIONS
        if not round_.number:
            digests = [self._records.federation.charter.definition, round_.model]
            with self._evidence.files(digests) as store:
                return [self._files(store, digests)]
        findings = self._as_replayed() if trained else []
        if round_.status == pb.Round.ABANDONED and round_.abandoned != pb.Round.NO_USABLE_UPDATE:
            reason = pb.Round.Abandoned.Name(round_.abandoned).lower().replace("_", " ")
            return [*findings, Finding("abandonment", Status.PASSED, f"as the rules allow ({reason}); no model")]
        return findings + self._model() + ([self._accumulator()] if trained and round_.model else [])

    def _as_replayed(self) -> list[Finding]:
        """Returns what running the contract again has established about this round."""
        round_, count = self._round, len(self._records.updates.all(self._round.number))
        passed = {
            "selection": f"{counted(len(round_.selected), 'participant')}, as the contract's draw gives",
            "statements": f"{count:,}, each signed by a selected participant for this round and its base model",
        }
        if round_.status == pb.Round.CLOSED:
            timing = "met" if count >= round_.quorum else "not met, so the round waited for its deadline"
            passed["quorum"] = f"{counted(round_.quorum, 'update')}: {timing}"
        return [Finding(check, Status.PASSED, detail) for check, detail in passed.items()]

    def _model(self) -> list[Finding]:
        round_, job = self._round, job_of(self._records, self._round)
        summed = {job.base_model, *(entry.update for entry in job.inputs if entry.weight or job.correction)}
        digests = [job.definition, job.base_model, *files_of(job)]
        digests += [round_.model] if round_.model else []
        with self._evidence.files(digests) as store:
            try:
                made = compute(store, job, publish=False)
            except (MissingFile, WrongFile):
                files = self._files(store, digests)
                if files.status == Status.ATTESTED:
                    return [files, Finding(AGGREGATE, Status.ATTESTED, f"attested, {files.detail}")]
                return [files, Finding(AGGREGATE, Status.INCOMPLETE, "endorsed but not recomputed")]
            except Failed as problem:
                return [self._wrong(AGGREGATE, f"no model can be made from its files: {problem}")]
            # Summing hashes all that it uses, but may stop reading an update that it leaves out.
            hashed = summed.difference(entry.update for entry in made.left_out) if made.model else set()
            files = self._files(store, digests, hashed)
        if made.model != round_.model:
            given, found = (digest.hex() or "none" for digest in (round_.model, made.model))
            return [files, self._wrong(AGGREGATE, f"the ledger has model {given}, but the files give {found}")]
        if made.left_out != round_.left_out:
            return [files, self._wrong(AGGREGATE, "the updates left out are not those that the rules leave out")]
        detail = f"recomputed bit for bit: {made.model.hex()}" if made.model else "recomputed: no update is usable"
        return [files, Finding(AGGREGATE, Status.PASSED, detail + _rule_of(round_))]

    def _files(self, store: Store, digests: Sequence[bytes], hashed: Set[bytes] = frozenset()) -> Finding:
        """Checks files against their digests. A wrong file outweighs a missing one, and that an erased one."""
        records, erased_under = self._records, {}
        for digest in (digest for digest in digests if digest not in hashed):
            try:
                require_intact(store, digest)
            except MissingFile:
                erased_under[digest] = lineage.erased_under(records, records.files[digest])
            except WrongFile:
                block = block_of(self._evidence, records.files.key(digest))
                return Finding(FILES, Status.FAILED, f"block {block}: file {digest.hex()} has other contents")
        if lost := [digest for digest, request in erased_under.items() if not request]:
            detail = f"{len(lost):,} of {len(digests):,} missing, such as {lost[0].hex()}"
            return Finding(FILES, Status.INCOMPLETE, f"{detail}; {self._evidence.how_to_get_files}")
        if erased_under:
            requests = " and ".join(sorted({request.hex() for request in erased_under.values()}))
            return Finding(FILES, Status.ATTESTED, f"erased under request {requests}")
        return Finding(FILES, Status.PASSED, f"all {len(digests):,} match their digests")

    def _accumulator(self) -> Finding:
        members = rounds.members(self._records, self._round)
        if not members or accumulator.accumulate(members) != self._round.accumulators:
            return self._wrong(ACCUMULATOR, "it does not hold exactly the updates that the round used")
        return Finding(ACCUMULATOR, Status.PASSED, f"rebuilt from exactly the {counted(len(members), 'update')} used")

    def _wrong(self, check: str, reason: str) -> Finding:
        block = block_of(self._evidence, self._records.rounds.key(self._round.number))
        return Finding(check, Status.FAILED, f"block {block}: {reason}")


def _rule_of(round_: pb.Round) -> str:
    """Names the round's aggregation rule and its settings, unless it is plain FedAvg."""
    named = [pb.Aggregation.Name(round_.aggregation).lower()] if round_.aggregation != pb.FEDAVG else []
    named += [f"{field.name} {value:g}" for field, value in round_.robustness.ListFields()]
    return f" ({', '.join(named)})" if named else ""


def block_of(evidence: Evidence, key: str) -> int:
    """Returns the number of the block that last wrote a record."""
    return (evidence.state.origin(key) or (0, ""))[0]
