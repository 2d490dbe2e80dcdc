"""What a report holds. docs/report.schema.json is made from this file.

`facts` follow from the ledger's blocks alone, so anyone can work them out again. `checks` also depend on which
files the auditor had. Hashes and ids are hexadecimal.
"""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from chaincode.erasure.methods import METHOD_NAMED

Hex = Annotated[str, Field(pattern=r"^([0-9a-f]{2})+$")]
Time = Annotated[datetime, AwareDatetime]
Number = Annotated[int, Field(ge=0, lt=2**63)]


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


class Federation(Part):
    id: Hex
    name: str
    organisations: list[str] = Field(description="The operator first.")
    single_party: bool = Field(description="One party made every organisation's keys.")
    founded: Time
    participants: int = Field(description="How many have ever enrolled.")
    model_round: int = Field(description="The round that made the current model.")


class Round(Part):
    round: int
    task: str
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
    what: str
    block: int | None = None
    transaction: Hex | None = None


class Counts(Part):
    marks_right: int
    controls_right: int
    references_right: int


class Test(Part):
    finding: Literal["removed", "present", "unclear"]
    doubt: str | None
    counts_for_verdict: bool = Field(description="False if the unlearning was done again after the test.")
    pairs: int = Field(description="There are this many marks, and as many controls if there are references.")
    references: int
    before: Counts = Field(description="The leaver's own word.")
    after: Counts = Field(description="From the gateway's signed answers.")
    alpha: float
    p_value: float | None = Field(description="This and the next are null for a watermark without controls.")
    gap_upper_bound: float | None
    theorem_1_confidence: float


class Recheck(Part):
    organisation: str
    false_answers: int


class Deletion(Part):
    time: Time
    models: int
    updates: int


class Recipient(Part):
    participant: Hex
    selected: list[int] = Field(description="Rounds whose base model owed the leaver something.")
    trained: list[int] = Field(description="Those of them in which it sent an update.")


class Request(Part):
    id: Hex
    participant: Hex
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
    verdict: Literal[
        "PENDING",
        "FORGOTTEN",
        "EXCLUDED BY LINEAGE",
        "APPROXIMATELY FORGOTTEN",
        "DISPUTED",
        "INCONCLUSIVE",
        "NOT FORGOTTEN",
    ]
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
    check: str
    status: Literal["passed", "attested", "incomplete", "failed"]
    detail: str


class Checks(Part):
    findings: list[Check]
    rounds: dict[int, str] = Field(description="How far each round was checked.")
    deletions: dict[Hex, Check] = Field(description="By request.")


class Auditor(Part):
    organisation: str
    certificate: Hex = Field(description="The SHA-256 of its certificate, in DER.")


class Report(Part):
    format: Literal[1] = 1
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
