"""Says what must be true of an answer, from the files' bytes and from what each party really did.

It imports nothing of the product's. It is told of each act, and is shown answers as the JSON that commands print.
"""

from dataclasses import dataclass, field

EXACT = {"FORGOTTEN", "EXCLUDED BY LINEAGE"}
FAVOURABLE = {*EXACT, "APPROXIMATELY FORGOTTEN"}
DAY_MS = 86_400_000
CORRECTED_SHARE = 1 / 64 + 1e-9  # the most that an approximate method leaves of an update


def holds(file, updates):
    """Tells whether one of the updates is in a file, uncorrected."""
    return any(abs(file.shares.get(serial, 0)) > CORRECTED_SHARE for serial in updates)


@dataclass
class Test:
    """A leaver's questions, and what the gateway answered."""

    model: object
    approximate: bool  # the model is not clean, by its bytes or by the ledger's more cautious word
    showed_mark: bool
    retaught: bool  # by the leaver itself, after its request
    under_version_1: bool = False
    recorded: bool = False


@dataclass
class Debt:
    """What the operator owes to one request."""

    site: int
    signed_ms: int
    recorded_ms: int | None = None
    covered: frozenset = frozenset()
    rounds: int = 0  # of training, behind the model when it was recorded
    test: Test | None = None
    accused: bool = False
    accused_under_version_1: bool = False  # whose rules take one auditor's word
    findings: set = field(default_factory=set)  # those that every answer must show from now on


class Oracle:
    def __init__(self, store):
        self.store, self.model, self.now_ms = store, None, 0
        self.senders: list[int] = []  # by each update's serial number
        self.debts: dict[str, Debt] = {}
        self.restored: set[bytes] = set()
        self.operator_at_fault, self.partners_at_fault = False, set()
        self.anyone_trains = True

    # ---- What happened

    def updates_of(self, site):
        return frozenset(serial for serial, sender in enumerate(self.senders) if sender == site)

    def recorded(self, debt, time_ms, model):
        if debt.recorded_ms is None:
            debt.recorded_ms, debt.covered, debt.rounds = time_ms, self.updates_of(debt.site), model.rounds

    def observe(self, time_ms, model, anyone_trains):
        self.now_ms, self.model, self.anyone_trains = time_ms, model, anyone_trains
        for debt in self.debts.values():
            past_any_month = debt.recorded_ms and time_ms > debt.recorded_ms + 31 * DAY_MS
            if past_any_month and self._stored(debt.covered, self.store.held - self.restored):
                debt.findings.add("deadline_missed")

    # ---- What must be true

    def check(self, said, *, by_auditor=False):
        """Only an auditor looks in the store, and holds filings that the ledger does not."""
        debt = self.debts[said["request"]]
        if said["verdict"] in FAVOURABLE:
            self._check_erased(said, debt, self.store.held if by_auditor else self.store.held - self.restored)
            self._check_no_finding_is_outweighed(said, debt, by_auditor)
        if said["by_version"]["2"] == "NOT FORGOTTEN":
            self._check_deserved(debt)
        if said["by_version"]["2"] == "DISPUTED":
            is_unexplained = debt.test and debt.test.showed_mark and not debt.test.retaught
            assert self.operator_at_fault or self.partners_at_fault or is_unexplained, "DISPUTED by the leaver alone"
        assert debt.findings <= set(said["adverse"]), f"an adverse finding is lost, of {debt.findings}"
        assert said["overdue"] or said["late"] or "deadline_missed" not in debt.findings, "lateness is hidden"
        if not by_auditor:
            debt.findings.update(said["adverse"])

    def check_fit_to_test(self, debt, model):
        assert model.worth >= debt.rounds, "the one test is spent on a model that is still to be retrained"

    def _check_erased(self, said, debt, files):
        covered = debt.covered if debt.recorded_ms else self.updates_of(debt.site)
        judged = self.store.ever[bytes.fromhex(said["model"])]
        for model in (judged, self.model):
            assert not holds(model, covered), "favourable, with a covered update in the model"
            if said["verdict"] in EXACT:
                assert covered.isdisjoint(model.traces), "exact, with a covered update's influence in the model"
        assert not self._stored(covered, files), "favourable, with a covered update in the store"
        if self.anyone_trains and self.now_ms < debt.signed_ms + 28 * DAY_MS:
            # Where both versions exclude by lineage, the model that is shown may be version 1's.
            either = said["verdict"] == "EXCLUDED BY LINEAGE" and "1" in said["by_version"]
            worth = max(judged.worth, self.model.worth) if either else judged.worth
            assert worth >= debt.rounds, "favourable before the deadline, on a model that is not retrained"

    def _check_no_finding_is_outweighed(self, said, debt, by_auditor):
        assert not debt.accused, "favourable, though an auditor found false answers"
        test = debt.test
        if test and test.showed_mark and (test.recorded or by_auditor):
            later = self.updates_of(debt.site) - debt.covered
            since_retrained = said["verdict"] in EXACT and test.approximate
            assert since_retrained or not later.isdisjoint(test.model.traces), "favourable, though the mark was found"

    def _check_deserved(self, debt):
        test = debt.test
        # The gateway's own signed answers show a mark that only an approximate method, or an accomplice, can have left.
        method_failed = test and test.approximate and test.showed_mark and not test.retaught
        deserved = self.operator_at_fault or len(self.partners_at_fault) > 1 or method_failed
        assert deserved or debt.accused_under_version_1, "an honest operator is NOT FORGOTTEN on one party's word"

    def _stored(self, updates, digests):
        return any(holds(self.store.ever[digest], updates) for digest in digests)
