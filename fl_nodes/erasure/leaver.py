"""Carries out one erasure at a site: commit to probes, mark until the real model shows it, then ask to be erased.

Every step is saved before its effect leaves the node, so a restart carries on where it stopped. Marking has
limits of turns and of time, and never holds up the request beyond them.
"""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from chaincode import versions
from chaincode.aggregation.rules import RULES
from chaincode.rounds.lifecycle import is_idle
from chaincode.state import statement_of
from chaincode.watermark import hypothesis_test
from fl_core.base.clock import Clock
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import decode, request_id, sign
from fl_nodes.client.session import LedgerView, Membership
from fl_nodes.erasure import erased_lists
from fl_nodes.journal import Erasure, ErasureStage
from fl_nodes.watermark import TARGET_GAP, CannotMark, Pace, Probes, RecordProbes, messages
from fl_nodes.watermark.schedule import gap_wanted, share_in

if TYPE_CHECKING:
    from fl_nodes.ml.models import Weights
    from fl_nodes.training.learner import Learner
    from fl_nodes.watermark.asking import Reply

Ask = Callable[[Probes, Callable[[], None]], list["Reply"]]  # puts probes to one model, checking the time as it goes

NO_WATERMARK = "leaving without a firm watermark, so the verdict will rest on lineage"
_OUT_OF_TIME = "the time for marking is over"
_OLD_RULES = (
    "this federation runs version 1 of the rules, whose watermark would show the operator means of this site's "
    "records. Its organisations can agree to version 2 with `fl-org upgrade`"
)


def describe_mark(mark: pb.Mark) -> str:
    gap, wanted = float(hypothesis_test.gap(mark.counts, mark.pairs)), float(TARGET_GAP)
    measure = "share of marks right" if mark.uncontrolled else "gap"
    return f"watermark: the {measure} on the model of round {mark.marked_round} is {gap:.2f}, of {wanted:.2f} wanted"


class Leaver:
    """Takes one erasure from marking to a request on the ledger."""

    def __init__(self, member: Membership, erasure: Erasure, say: Callable[[str], None], clock: Clock) -> None:
        self._member, self._erasure, self._say, self._clock = member, erasure, say, clock
        self._progress = erasure.progress

    @property
    def must_sign(self) -> bool:
        """Whether the time for marking is over. `fl-node leave` may shorten it meanwhile, so it is read afresh."""
        stored = self._stored()
        return stored.stage is ErasureStage.MARKING and self._clock() >= stored.options.give_up_ms

    @property
    def is_due(self) -> bool:
        """Whether there is something to do that need not wait for a round."""
        return self.must_sign or self._erasure.must_file

    def attend(self) -> None:
        """Signs and files the request if its time has come."""
        if self.must_sign:
            self._sign(self._why_time_is_over())
        if self._erasure.must_file:
            self._member.link.file(pb.Filing(request=self._progress.request))
            which = request_id(self._progress.request)
            if not self._member.read(request=which).reply.HasField("request"):
                raise Refused("the gateway accepted the request but did not record it")
            self._progress.filed = True
            self._save()

    def keep_training_going(self, view: LedgerView) -> None:
        """Asks for training to reopen if it has ended, or signs if no more turns can come."""
        if view.reply.participant.revoked_ms:
            return self._sign("a participant that has been revoked gets no more turns")
        if not self._progress.coin_model and not self._may_make_probes(view):
            return self._sign(_OLD_RULES)
        if not is_idle(view.federation, view.head):
            return
        participant = view.reply.participant
        if participant.noticed_ms:
            self._sign("the rounds that were reopened for it are over")
            return
        self._say("training has ended; asking to reopen it for marking, which the operator will see")
        notice = pb.Notice(
            federation=self._member.federation,
            participant=participant.id,
            earlier_requests=len(participant.requests),
        )
        self._member.link.file(pb.Filing(notice=sign(self._member.key, notice)))

    def shape(
        self, view: LedgerView, round_: pb.Round, learner: "Learner", base: bytes, ordinary: "Weights"
    ) -> tuple["Weights", bytes]:
        """Returns this turn's update, marked if the coin is tossed, and the commitment to send with it."""
        commitment = os.urandom(32)
        try:
            if not self._progress.coin_model:
                probes = self._make_probes(view, learner, base)
                commitment = self._commit(probes, learner.ask(base, probes, self._require_time), round_)
                if not probes.uncontrolled:
                    return ordinary, commitment
            pace = Pace(
                self._progress.share or 1 / len(round_.selected),
                view.federation.rules.max_marking_scale,
                round_.aggregation,
                round_.robustness.clip_norm,
                self._progress.passed_over,
                len(round_.selected),
            )
            probes = messages.kept_in(self._progress)
            update = learner.mark(base, ordinary, probes, self._marks(probes), pace, self._require_time)
        except CannotMark as refusal:
            self._sign(refusal.reason)
            return ordinary, os.urandom(32)
        self._progress.marking_round = round_.number
        self._save()
        return update, commitment

    def review(self, view: LedgerView, round_: pb.Round, ask: Ask) -> None:
        """Measures the mark on the model of one of the node's rounds, and signs once it is enough."""
        progress, update = self._progress, view.reply.update
        if round_.number not in (progress.commitment_round, progress.marking_round):
            return
        may_settle = not progress.coin_model and hypothesis_test.settles_coin(round_)
        if may_settle and statement_of(update).commitment == progress.commitment:
            progress.coin_model, progress.share = round_.model, share_in(round_, update)
            if round_.number != progress.marking_round:
                self._say("probes are committed and the coin is tossed; marking begins with the next turn")
        if progress.coin_model and round_.number == progress.marking_round and round_.status == pb.Round.CLOSED:
            try:
                self._measure(round_, ask)
            except CannotMark as refusal:
                return self._sign(refusal.reason)
            self._adapt(round_, update)
        if round_.abandoned != pb.Round.ERASURE:
            progress.turns += 1
        wanted = gap_wanted(round_, progress.turns)
        if progress.HasField("mark") and hypothesis_test.gap(progress.mark.counts, progress.mark.pairs) >= wanted:
            self._sign("")
        elif progress.turns >= view.federation.rules.marking_rounds:
            self._sign(f"it had all {progress.turns} of the turns that the federation allows")
        else:
            self._save()

    def _stored(self) -> Erasure:
        return self._member.folder.erasure(self._erasure.number) or self._erasure

    def _why_time_is_over(self) -> str:
        return self._stored().options.why_unmarked or _OUT_OF_TIME

    def _require_time(self) -> None:
        if self.must_sign:
            raise CannotMark(self._why_time_is_over())

    def _may_make_probes(self, view: LedgerView) -> bool:
        """Tells whether the ledger would take them. Version 1 takes the default watermark only with references."""
        definition = decode(pb.Definition, self._member.folder.require(api.Invite).definition)
        return versions.numbered(view.federation.version).seeded_probes or definition.watermark == "a2e"

    def _make_probes(self, view: LedgerView, learner: "Learner", base: bytes) -> Probes:
        probes = learner.make_probes(base, self._require_time)
        if isinstance(probes, RecordProbes):
            return replace(probes, yes_or_no=versions.numbered(view.federation.version).seeded_probes)
        return probes

    def _commit(self, probes: Probes, replies: list["Reply"], round_: pb.Round) -> bytes:
        progress, digests = self._progress, [reply.digest for reply in replies]
        messages.keep(progress, probes)
        progress.seed = os.urandom(32)
        progress.commitment = hypothesis_test.commit(
            progress.seed, probes.blank_mark().pairs, digests, probes.right_answers
        )
        progress.commitment_round = round_.number
        self._save()
        return progress.commitment

    def _measure(self, round_: pb.Round, ask: Ask) -> None:
        progress, probes = self._progress, messages.kept_in(self._progress)
        try:
            answers = [reply.answer for reply in ask(probes, self._require_time)]
        except Refused:  # another leaver's erasure has already retired this model
            return
        mark, counts = probes.blank_mark(), hypothesis_test.count(answers, probes.right_answers, self._marks(probes))
        mark.MergeFrom(pb.Mark(commitment_round=progress.commitment_round, marked_round=round_.number, counts=counts))
        progress.mark.CopyFrom(mark)
        self._say(describe_mark(mark))

    def _adapt(self, round_: pb.Round, update: pb.Update) -> None:
        if not RULES[round_.aggregation].is_mean:
            self._progress.share = share_in(round_, update)
        if RULES[round_.aggregation].choose:
            self._progress.passed_over.append(any(out.update == statement_of(update).update for out in round_.left_out))

    def _marks(self, probes: Probes) -> list[bool]:
        return hypothesis_test.toss(probes.blank_mark(), self._progress.seed, self._progress.coin_model)

    def _sign(self, why_now: str) -> None:
        progress, mark = self._progress, self._progress.mark
        marked = progress.HasField("mark")
        if not marked or hypothesis_test.gap(mark.counts, mark.pairs) < hypothesis_test.GAP_TAKEN:
            progress.shortfall = why_now
            self._say(f"{NO_WATERMARK}: {why_now}")
        request = pb.ErasureRequest(
            federation=self._member.federation,
            participant=self._member.id,
            partial=self._erasure.options.partial,
            signed_ms=self._clock(),
            mark=mark if marked else None,
        )
        progress.request.CopyFrom(erased_lists.sign_request(self._member, request))
        self._save()

    def _save(self) -> None:
        self._member.folder.save_progress(self._erasure)
