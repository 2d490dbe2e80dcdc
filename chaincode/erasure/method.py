"""The interface of an unlearning method. docs/erasure.md says how to add one."""

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from chaincode.aggregation.rules import RULES
from chaincode.erasure import lineage
from chaincode.state import LedgerState
from fl_core.messages.generated import records_pb2 as pb
from fl_core.store.api import Store
from fl_core.tensors.layout import Layout

if TYPE_CHECKING:  # NumPy is slow to load, so a method imports it only where it computes
    from chaincode.aggregation.combine import Aggregate

Shares = dict[bytes, Fraction]  # of one round's step, by participant
Draw = Callable[[Iterable[bytes]], list[bytes]]  # selects a round's participants from these


class Method:
    """Goes back to a model that owes the leaver nothing, and retrains. A method overrides what it does otherwise."""

    name: str  # in federation.yaml
    number: Any  # on the ledger
    title: str
    plain: str  # what a report tells a layperson
    purpose: Any = pb.Round.RETRAIN  # of its rounds
    task = "retraining"  # what an audit calls them
    exact = True
    owed = staticmethod(lineage.debts)  # the rounds that it must go back past

    def suits_rule(self, aggregation: int) -> bool:
        """Says whether it can undo a rule: an update has a share to take out or replay only in a mean."""
        return self.exact or RULES[aggregation].is_mean

    def suits(self, head: pb.Head, line: Sequence[pb.Round]) -> bool:
        """Says whether it can undo the rounds behind the current model, whatever the rules have since become."""
        if not self.exact and any(0 < round_.number <= head.expired_through for round_ in line):
            return False  # it works from the stored updates
        return all(self.suits_rule(round_.aggregation) for round_ in line)

    def went_back(self, state: LedgerState, retired: Sequence[pb.Round], chosen: bool) -> None:
        """Keeps its records in the head. Every method is told, so that those not chosen can drop theirs."""

    def shape(self, state: LedgerState, round_: pb.Round, remaining: Sequence[pb.Participant], draw: Draw) -> None:
        """Makes a round that is opening one of its own, if its records say so. Every method is asked."""

    def add_inputs(self, state: LedgerState, round_: pb.Round, job: pb.Job) -> None:
        """Adds what the job of one of its rounds needs beside that round's updates."""

    def compute(self, store: Store, layout: Layout, job: pb.Job, publish: bool) -> "Aggregate":
        """Makes the model of one of its rounds."""
        from chaincode.aggregation.combine import Contribution, aggregate

        updates = [Contribution(entry.update, entry.weight) for entry in job.inputs if entry.weight]
        given = {field.name: value for field, value in job.robustness.ListFields()}
        rule = RULES[job.aggregation]
        return aggregate(
            store, layout, job.base_model, updates, context=job.context, rule=rule, publish=publish, **given
        )

    def outputs(self, state: LedgerState, attempt: pb.Attempt) -> list[int]:
        """Returns the rounds to judge in place of the current model, best first, before training wears the mark."""
        return []


class Correction(Method):
    """Corrects the current model by the stored updates behind it, in one round that no site takes part in."""

    exact = False

    def changes(self, covered: Shares, others: Shares) -> Shares:
        """Returns how much to add to each share of a round. A covered update is deleted, so it is changed only once."""
        raise NotImplementedError

    def suits(self, head: pb.Head, line: Sequence[pb.Round]) -> bool:
        # A replayed update went in at lengths that are deleted, so nobody can tell its share any more.
        return not head.replay and not any(round_.stored_in for round_ in line) and super().suits(head, line)

    def compute(self, store: Store, layout: Layout, job: pb.Job, publish: bool) -> "Aggregate":
        from chaincode.aggregation.combine import Aggregate, correct

        terms = [(entry.update, entry.coefficient) for entry in job.inputs]
        bounds = {entry.update: entry.clip_norm for entry in job.inputs if entry.clip_norm}
        model = correct(store, layout, job.base_model, terms, context=job.context, clip_norms=bounds, publish=publish)
        return Aggregate(model, (), {})

    def outputs(self, state: LedgerState, attempt: pb.Attempt) -> list[int]:
        return [attempt.to_round]
