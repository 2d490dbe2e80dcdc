"""Checks one round, from its selection through to its model's bytes."""

from collections.abc import Sequence, Set

from chaincode.aggregation.rules import RULES
from chaincode.crypto import accumulator
from chaincode.erasure import lineage
from chaincode.erasure.methods import METHODS
from chaincode.rounds import lifecycle
from chaincode.rounds.close import job_of
from chaincode.rounds.expiry import is_expired_update
from chaincode.rounds.jobs import compute, files_of
from fedwitness.audit.check_result import Check, CheckResult, Status, counted
from fedwitness.audit.evidence.load import Evidence
from fl_core.base.errors import Failed
from fl_core.messages.generated import records_pb2 as pb
from fl_core.store.api import MissingFile, Store, WrongFile
from fl_core.store.packed import require_intact

TASKS = {
    pb.Round.INITIAL: "initial model",
    pb.Round.TRAIN: "training",
    pb.Round.REOPENED: "training, reopened for a leaver",
} | {method.purpose: method.task for method in METHODS.values()}
# What a report signs. A method whose purpose records.proto does not name goes by its own name.
TASK_CODES = {method.purpose: method.name for method in METHODS.values()} | {
    number: name.lower() for name, number in pb.Round.Purpose.items()
}
WITHHELD = "computed by every organisation and not again here, since this auditor is given no updates"


def check_round(evidence: Evidence, round_: pb.Round) -> list[CheckResult]:
    """Returns the result of each check of a round that has ended."""
    return _Checks(evidence, round_).run()


class _Checks:
    """The checks of one round."""

    def __init__(self, evidence: Evidence, round_: pb.Round) -> None:
        self._evidence, self._records, self._round = evidence, evidence.state(), round_

    def run(self) -> list[CheckResult]:
        round_, trained = self._round, not self._round.corrects
        if not round_.number:
            digests = [self._records.federation.charter.definition, round_.model]
            with self._evidence.files(digests) as store:
                return [self._files(store, digests)]
        findings = self._as_replayed() if trained else []
        if round_.status == pb.Round.ABANDONED and round_.abandoned != pb.Round.NO_USABLE_UPDATE:
            reason = pb.Round.Abandoned.Name(round_.abandoned).lower().replace("_", " ")
            return [
                *findings,
                CheckResult(Check.ABANDONMENT, Status.PASSED, f"as the rules allow ({reason}); no model"),
            ]
        return findings + self._model() + ([self._accumulator()] if trained and round_.model else [])

    def _as_replayed(self) -> list[CheckResult]:
        """Returns what running the contract again has established about this round."""
        round_, count = self._round, len(self._records.updates.all(self._round.number))
        passed = {
            Check.SELECTION: f"{counted(len(round_.selected), 'participant')}, as the contract's draw gives",
            Check.STATEMENTS: f"{count:,}, each signed by a selected participant for this round and its base model",
        }
        if round_.status == pb.Round.CLOSED:
            timing = "met" if count >= round_.quorum else "not met, so the round waited for its deadline"
            passed[Check.QUORUM] = f"{counted(round_.quorum, 'update')}: {timing}"
        return [CheckResult(check, Status.PASSED, detail) for check, detail in passed.items()]

    def _model(self) -> list[CheckResult]:
        round_, job = self._round, job_of(self._records, self._round)
        summed = {job.base_model, *(entry.update for entry in job.inputs if entry.weight)}
        digests = [job.definition, job.base_model, *files_of(job)]
        digests += [round_.model] if round_.model else []
        with self._evidence.files(digests) as store:
            try:
                made = compute(store, job, publish=False)
            except (MissingFile, WrongFile):
                files = self._files(store, digests)
                if files.detail == WITHHELD:
                    return [files, CheckResult(Check.ENDORSEMENT, Status.ATTESTED, "each organisation computed it")]
                if files.status == Status.ATTESTED:
                    return [files, CheckResult(Check.AGGREGATE, Status.ATTESTED, f"attested, {files.detail}")]
                return [files, CheckResult(Check.AGGREGATE, Status.INCOMPLETE, "endorsed but not recomputed")]
            except Failed as problem:
                return [self._wrong(Check.AGGREGATE, f"no model can be made from its files: {problem}")]
            # Summing hashes all that it uses, but may stop reading an update that it leaves out.
            hashed = summed.difference(entry.update for entry in made.left_out) if made.model else set()
            files = self._files(store, digests, hashed)
        if made.model != round_.model:
            given, found = (digest.hex() or "none" for digest in (round_.model, made.model))
            return [files, self._wrong(Check.AGGREGATE, f"the ledger has model {given}, but the files give {found}")]
        if made.left_out != round_.left_out:
            return [files, self._wrong(Check.AGGREGATE, "the updates left out are not those that the rules leave out")]
        detail = f"recomputed bit for bit: {made.model.hex()}" if made.model else "recomputed: no update is usable"
        return [files, CheckResult(Check.AGGREGATE, Status.PASSED, detail + _rule_of(round_))]

    def _files(self, store: Store, digests: Sequence[bytes], hashed: Set[bytes] = frozenset()) -> CheckResult:
        """Checks files against their digests. A wrong file outweighs a missing one, and that an erased one."""
        records, erased_under = self._records, {}
        for digest in (digest for digest in digests if digest not in hashed):
            try:
                require_intact(store, digest)
            except MissingFile:
                erased_under[digest] = lineage.erased_under(records, records.files[digest])
            except WrongFile:
                block = block_of(self._evidence, records.files.key(digest))
                return CheckResult(Check.FILES, Status.FAILED, f"block {block}: file {digest.hex()} has other contents")
        unerased = [digest for digest, request in erased_under.items() if not request]
        lost = [digest for digest in unerased if not is_expired_update(records, records.files[digest])]
        if lost and self._evidence.leaves_rounds_to_endorsers and all(records.files[each].participant for each in lost):
            return CheckResult(Check.FILES, Status.ATTESTED, WITHHELD)
        if lost:
            detail = f"{len(lost):,} of {len(digests):,} missing, such as {lost[0].hex()}"
            return CheckResult(Check.FILES, Status.INCOMPLETE, f"{detail}; {self._evidence.how_to_get_files()}")
        if unerased:
            return CheckResult(Check.FILES, Status.ATTESTED, "its updates have expired, as the organisations agreed")
        if erased_under:
            requests = " and ".join(sorted({request.hex() for request in erased_under.values()}))
            return CheckResult(Check.FILES, Status.ATTESTED, f"erased under request {requests}")
        return CheckResult(Check.FILES, Status.PASSED, f"all {len(digests):,} match their digests")

    def _accumulator(self) -> CheckResult:
        members = lifecycle.members(self._records, self._round)
        if not members or accumulator.accumulate(members) != self._round.accumulators:
            return self._wrong(Check.ACCUMULATOR, "it does not hold exactly the updates that the round used")
        return CheckResult(
            Check.ACCUMULATOR, Status.PASSED, f"rebuilt from exactly the {counted(len(members), 'update')} used"
        )

    def _wrong(self, check: Check, reason: str) -> CheckResult:
        block = block_of(self._evidence, self._records.rounds.key(self._round.number))
        return CheckResult(check, Status.FAILED, f"block {block}: {reason}")


def _rule_of(round_: pb.Round) -> str:
    """Names the round's aggregation rule and its settings, unless they are the default."""
    named = [RULES[round_.aggregation].name] if round_.aggregation else []
    named += [f"{field.name} {value:g}" for field, value in round_.robustness.ListFields()]
    return f" ({', '.join(named)})" if named else ""


def block_of(evidence: Evidence, key: str) -> int:
    """Returns the number of the block that last wrote a record."""
    return (evidence.world_state.origin(key) or (0, ""))[0]
