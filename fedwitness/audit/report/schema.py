"""What a report holds. docs/report.schema.json is made from this file.

`facts` follow from the ledger's blocks and each answer's `own`, so anyone can work them out again. They are codes and
figures, never sentences. `checks` also depend on which files the auditor had. Hashes and ids are hexadecimal.
A report of format 1 is read into the same classes, with None for what it lacks.
"""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from chaincode.erasure.answer import Adverse
from chaincode.erasure.methods import METHOD_NAMED
from chaincode.erasure.stage import Stage
from fedwitness.audit.checks.examination import Extent

Hex = Annotated[str, Field(pattern=r"^([0-9a-f]{2})+$")]
Time = Annotated[datetime, AwareDatetime]
Number = Annotated[int, Field(ge=0, lt=2**63)]
Code = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
Verdict = Literal[
    "PENDING",
    "FORGOTTEN",
    "EXCLUDED BY LINEAGE",
    "APPROXIMATELY FORGOTTEN",
    "DISPUTED",
    "INCONCLUSIVE",
    "NOT FORGOTTEN",
]
FORMAT = 2


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Scope(Part):
    """With neither a request nor rounds, the whole federation."""

    request: Hex | None = None
    rounds: tuple[Number, Number] | None = Field(None, description="The first and the last.")


class Ledger(Part):
    genesis: Hex
    blocks: Annotated[int, Field(ge=1, lt=2**63)]
    head: Hex = Field(description="The hash of the last block.")
    as_of: Time = Field(description="The time for which every statement in the report holds.")
    unrecorded: list[Hex] = Field(description="Filings that an organisation received and the ledger does not hold.")
    versions: list[int] | None = Field(description="The versions of the rules that its blocks were made under.")


class Federation(Part):
    id: Hex
    name: str | None = Field(description="Null if the auditor could not get the federation's definition.")
    organisations: list[str] = Field(description="The operator first.")
    single_party: bool = Field(description="One party made every organisation's keys.")
    founded: Time
    participants: int = Field(description="How many have ever enrolled.")
    model_round: int = Field(description="The round that made the current model.")


class Round(Part):
    round: int
    task: Code = Field(description="A Round.Purpose of records.proto, in lower case.")
    base_round: int
    ended: Time
    model: Hex | None = Field(description="Null if the round was abandoned.")
    retired_under: Hex | None = Field(description="The request under which the model was retired.")
    updates: int
    used: int
    accuracy: float | None = Field(description="On their own training data, as the nodes signed it; weighted mean.")
    block: int
    transaction: Hex


class Event(Part):
    time: Time
    what: Code = Field(
        description="enrolled, notice, committed, marked, countersigned or deadline; request or outcome, for a "
        "filing; or the name of another function of the contract."
    )
    round: int | None = Field(default=None, description="For committed and marked.")
    block: int | None = None
    transaction: Hex | None = None


class Counts(Part):
    marks_right: int
    controls_right: int
    references_right: int


class Test(Part):
    finding: Literal["removed", "present", "unclear"]
    doubt: Code | None = Field(description="A Test.Doubt of records.proto, in lower case.")
    counts_for_verdict: bool = Field(description="False if it was not a test of the judged model.")
    pairs: int = Field(description="There are this many marks, and as many controls unless `p_value` is null.")
    references: int
    before: Counts = Field(description="The leaver's own word.")
    after: Counts = Field(description="From the gateway's signed answers.")
    alpha: float
    p_value: float | None = Field(description="This and the next are null for a watermark without controls.")
    gap_upper_bound: float | None
    theorem_1_confidence: float = Field(description="The power of the A2E paper's test, which has no controls.")
    power: float | None = Field(description="That of Fisher's test against an unchanged mark. Null without controls.")
    coins: int | None = Field(description="`alpha` is shared among this many coins that the leaver could have named.")


class Recheck(Part):
    organisation: str
    false_answers: int


class Deletion(Part):
    time: Time
    models: int
    updates: int
    under_other_requests: int | None = Field(description="Files that had to be gone too, which other requests count.")


class Recipient(Part):
    participant: Hex
    selected: list[int] = Field(description="Rounds whose base model owed the leaver something.")
    trained: list[int] = Field(description="Those of them in which it sent an update.")


class Own(Part):
    """What the report's auditor found beyond the ledger. It is that auditor's word."""

    kept_files: Number = Field(description="Files that are there although their deletion is on record.")
    kept_files_alleged: bool = Field(description="One organisation alone says that some are.")
    false_answers: Number | None = Field(description="Null if it did not repeat the test.")
    refused_test: bool = Field(description="`unrecorded` holds a test that the ledger will not take.")


class Retraining(Part):
    regained: int
    target: int


class Answer(Part):
    """What goes with the verdict, as every command gives it."""

    stage: Stage
    by_version: dict[int, Verdict] = Field(description="The verdict is the worst of these.")
    exit_status: Literal[0, 1, 3]
    met: Time | None
    late: bool
    retraining: Retraining | None = Field(description="Null if the judged model lacks no round.")
    watermark: Code = Field(description="The Finding of records.proto that counts for the verdict, in lower case.")
    adverse: list[Adverse]
    own: Own


class Request(Part):
    id: Hex
    participant: Hex
    also_covers: list[Hex] = Field(description="The same site's other pseudonyms.")
    filed_by: list[str] = Field(description="The organisations that asked for a site that could not. Usually empty.")
    partial: bool
    on_ledger: bool = Field(description="False if the request, its receipt or its test is in `unrecorded`.")
    received: Time
    countersigned_by: str | None
    deadline: Time
    done: Time | None
    overdue: bool
    operator_knew_of_marking: bool
    covered_rounds: list[int]
    method: Literal[*METHOD_NAMED] | None  # type: ignore[valid-type]
    verdict: Verdict
    answer: Answer | None
    model_round: int = Field(description="The round that made the judged model.")
    model: Hex
    lineage: Literal["clean", "corrected", "tainted"]
    watermarked: bool
    test: Test | None
    rechecks: list[Recheck]
    false_answers: bool
    deletion: Deletion | None
    retired_models: list[int]
    unretired_models: list[int] = Field(description="Models that descend from a covered update and are not retired.")
    kept_updates: int = Field(description="Others' updates on such models, which are still stored.")
    kept_rounds: list[int]
    recipients: list[Recipient]
    timeline: list[Event]


class Facts(Part):
    scope: Scope
    ledger: Ledger
    federation: Federation
    requests: list[Request]
    rounds: list[Round]


class Check(Part):
    id: Code | None
    check: str = Field(description="Its title. This and `detail` are for people, and are never compared.")
    status: Literal["passed", "attested", "incomplete", "failed"]
    detail: str


class Checks(Part):
    findings: list[Check]
    rounds: dict[int, Extent] = Field(description="How far each round was checked.")
    deletions: dict[Hex, Check] = Field(description="By request.")


class Auditor(Part):
    organisation: str
    certificate: Hex = Field(description="The SHA-256 of its certificate, in DER.")


class Report(Part):
    format: Literal[1, 2] = 2
    auditor: Auditor
    facts: Facts
    checks: Checks


class Seal(Part):
    certificate: str = Field(description="The auditor's, in PEM.")
    signature: Hex = Field(description="See docs/reports.md.")


class Sealed(Part):
    """A fedwitness evidence report."""

    report: Report
    seal: Seal
