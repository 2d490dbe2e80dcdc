"""Verifies a federation's evidence. `audit verify` is a thin shell over this."""

from pathlib import Path

from fedwitness.audit.checks import run
from fedwitness.audit.checks.repeat import Repeater
from fedwitness.audit.checks.run import Conclusion
from fedwitness.audit.checks.sources import Sources
from fl_core.base.errors import BadInput
from fl_core.config.code_reference import name_for


def verify(
    folder: Path | str = "federation",
    *,
    round: int | None = None,
    request: str | None = None,
    report: Path | str | None = None,
    claim: Path | str | None = None,
    bundle: Path | str | None = None,
    trust: Path | str | None = None,
    checkpoint: Path | str | None = None,
    organisation: str | None = None,
    fresh: bool = False,
    model: str = "",
    task: object = "",
    device: str = "cpu",
) -> Conclusion:
    """Checks the whole chain of blocks, and then one round, request, report or claim; by default, everything.

    The evidence is the ledger that `folder` belongs to, or a `bundle` with its `trust` file. Evidence that is wrong
    gives a Conclusion that has FAILED. Raises BadInput for a wrong argument, and Unavailable if nothing could be read.
    A leaver's test is repeated on `device`; `model` is the code, as FILE.py:FUNCTION, of a model that is not built in,
    and `task` is a federation's own task, as FILE.py:CLASS or the class itself.
    """
    if sum(each is not None for each in (round, request, report, claim)) > 1:
        raise BadInput("give at most one of round, request, report and claim")
    scope: run.Scope = run.everything
    if report is not None:
        from fedwitness.audit.report.checking import of_report  # pydantic is slow to load

        scope = of_report(Path(report))
    elif claim is not None:
        scope = run.one_claim(Path(claim))
    elif request is not None:
        scope = run.one_request(request)
    elif round is not None:
        scope = run.one_round(round)
    bundle, trust, checkpoint = (None if each is None else Path(each) for each in (bundle, trust, checkpoint))
    sources = Sources(Path(folder).resolve(), organisation, fresh, bundle, trust, checkpoint)
    return run.verify(sources.evidence, scope, Repeater(name_for(task) or model, device))
