"""A node's life, one step at a time: hear from the ledger, check its last turn, take its next.

A real node calls `step` in a loop. A simulation gathers many nodes' `interest` into one read and calls `act`.
"""

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import TYPE_CHECKING

from chaincode.rounds.lifecycle import has_ended, is_idle, is_selected
from fl_core.base.clock import Clock, now_ms
from fl_core.base.errors import Failed, Unavailable
from fl_core.base.transport import MAX_CONFIG_BYTES
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import encode, sign, verify
from fl_core.tensors import tensor_file
from fl_nodes import figures, inclusion
from fl_nodes.client.link import fetch
from fl_nodes.client.session import LedgerView, Membership
from fl_nodes.erasure import erased_lists, refiling
from fl_nodes.erasure.leaver import Leaver
from fl_nodes.journal import ErasureStage, Turn
from fl_nodes.rounding import rounded_count
from fl_nodes.watermark import Probes

if TYPE_CHECKING:
    from fl_nodes.training.learner import Learner, Trained
    from fl_nodes.watermark.asking import Reply

_RETRY_MS = (1000, 600_000)  # the shortest and the longest wait before a request is sent again


class State(Enum):
    """Where a participant stands, by the last that it heard from the ledger."""

    STARTING = auto()  # it has heard nothing yet
    WAITING = auto()  # for enough participants to begin
    TRAINING = auto()  # a round is open or due
    FINISHED = auto()  # until an erasure or an amendment calls for more rounds
    REVOKED = auto()
    DEPARTED = auto()  # the ledger has a full erasure in its name


_OUT = {State.REVOKED, State.DEPARTED}
TRANSITIONS = {
    State.STARTING: {State.WAITING, State.TRAINING, State.FINISHED, *_OUT},
    State.WAITING: {State.TRAINING, State.FINISHED, *_OUT},
    State.TRAINING: {State.WAITING, State.FINISHED, *_OUT},
    State.FINISHED: {State.TRAINING, *_OUT},
    State.REVOKED: {State.DEPARTED},
    State.DEPARTED: set(),
}


@dataclass(frozen=True)
class Setback:
    """The gateway did not take an erasure's request. The node carries on, and sends it again later."""

    erasure: int
    problem: Unavailable | Refused
    retry_ms: int


class Participant:
    """One node's part in the federation: it trains when selected, checks its proofs, and carries out its erasures."""

    def __init__(
        self,
        member: Membership,
        learner: Callable[[], "Learner"],
        say: Callable[[str], None],
        clock: Clock = now_ms,
    ) -> None:
        """Takes `learner` as a function, since leaving without a watermark needs none."""
        self.member, self._folder = member, member.folder
        self._learner, self._say, self._clock = learner, say, clock
        self.state = State.STARTING
        self.setback: Setback | None = None
        self._done_with = 0  # the last round that needs nothing more from this node
        self._unsent: tuple[Turn, pb.Signed, bytes] | None = None  # kept while the gateway is away
        self._model = (b"", b"")  # the last one fetched, by digest
        self._erasure_seen = self._erasure_number()
        self._genesis = b""  # of the ledger that it last heard from
        self._lost_touch = True  # the node or the gateway was away, and that may have come back with an older ledger
        self._lacks_lists = False  # so it takes no turns
        self._alone_since: int | None = None  # any update in its name after this round should be its own

    @property
    def has_left(self) -> bool:
        erasure = self._folder.erasure()
        return erasure is not None and not erasure.options.partial and erasure.stage is not ErasureStage.MARKING

    @property
    def has_yet_to_file(self) -> bool:
        """Whether a request is due that should go before any more training. One that was turned away does not."""
        leaver = self._leaver()
        turned_away = self.setback is not None and self.setback.erasure == self._erasure_number()
        return leaver is not None and leaver.is_due and not turned_away

    def step(self, until: Callable[[], bool] = lambda: False) -> None:
        """Waits for news from the ledger, and acts on it. It returns early once `until` is true."""
        self.attend()
        if until():
            return
        if self.has_left:
            return time.sleep(_RETRY_MS[0] / 1000 if self.setback else 0)
        interest, link = self.interest(), self.member.link
        fresh = self.state is State.STARTING or self._lost_touch or self._has_own_news()
        self._erasure_seen = self._erasure_number()
        try:
            endorsed = (
                link.read(interest.ask) if fresh else link.watch(interest, lambda: self._interrupted() or until())
            )
            if endorsed.envelope:
                self.act(interest, endorsed)
        except Unavailable:
            self._lost_touch = True
            raise

    def attend(self) -> None:
        """Signs and sends the latest erasure's request, if its time has come."""
        leaver, number, began_ms = self._leaver(), self._erasure_number(), self._clock()
        before = self.setback if self.setback and self.setback.erasure == number else None
        if before and leaver and leaver.is_due and began_ms < before.retry_ms:
            return
        self.setback = None
        try:
            if leaver:
                self._hear_before_signing(leaver)
                leaver.attend()
        except (Unavailable, Refused) as problem:
            # A try that meets a limit takes seconds, which must stay a small part of the node's time.
            wait_ms = min(max(20 * (self._clock() - began_ms), _RETRY_MS[0]), _RETRY_MS[1])
            wait_ms = _RETRY_MS[1] if isinstance(problem, Refused) else wait_ms
            self.setback = Setback(number, problem, self._clock() + wait_ms)
            if not before:
                self._say(f"the erasure request is not recorded yet: {problem}")
                self._unsent, self._done_with = None, 0  # the open round goes on, and needs a turn without the records

    def interest(self) -> api.Interest:
        """Returns what to ask the ledger, and what would count as news."""
        turn = self._folder.last_turn()
        return api.Interest(
            ask=self.member.ask(round_=turn.round if turn and not turn.outcome else 0),
            done_with=self._done_with,
            idleness=self.state not in (State.WAITING, State.FINISHED) or bool(self._leaver(ErasureStage.MARKING)),
        )

    def act(self, interest: api.Interest, endorsed: api.Endorsed) -> None:
        """Verifies the ledger's answer, settles the last turn, and takes the next if there is one."""
        view = self.member.verify_view(interest.ask, endorsed)
        if self._has_gone_back(view):
            self.state, self._done_with, self._unsent, self._alone_since = State.STARTING, 0, None, None
            return
        turn, mine = self._folder.turn(interest.ask.round), view.rounds.get(interest.ask.round)
        self._refuse_twin(view, turn)
        if turn and mine and has_ended(mine):
            self._settle(view, mine, turn)
        self._enter(view)
        self._check_lists(view)
        if leaver := self._leaver(ErasureStage.MARKING):
            leaver.keep_training_going(view)
        if self.has_yet_to_file:
            return self.attend()  # the request cuts any open round short, so this view is out of date
        round_ = view.rounds[view.head.last_round]
        if round_.status == pb.Round.OPEN and is_selected(round_, self.member.id) and not self.has_left:
            turn = self._folder.turn(round_.number)
            if round_.number > self._done_with and not view.reply.answered and not (turn and turn.receipt):
                if self._lacks_lists:
                    self._say(f"round {round_.number}: no turn taken, for want of `fl-node import-erased`")
                else:
                    with self.member.link.training(self.member.id, round_.number):
                        self._take_turn(view, round_)
            self._done_with = round_.number

    def _has_gone_back(self, view: LedgerView) -> bool:
        """Tells whether the ledger has lost anything that this node saw, after putting back what it can."""
        if view.federation.charter.genesis != self._genesis:
            if self._genesis:
                self._say(f"following the federation's successor, with genesis {self.member.genesis.hex()}")
            self._genesis = view.federation.charter.genesis
        try:
            has_lost = refiling.make_good(self.member, view, self._say, after_break=self._lost_touch)
        except Refused as refusal:
            raise Failed(
                f"{refiling.GONE_BACK}, and the gateway will not take it again: {refusal}. Tell the auditor"
            ) from None
        self._lost_touch = False
        return has_lost or self._done_with > view.head.last_round

    def _refuse_twin(self, view: LedgerView, turn: Turn | None) -> None:
        """Stops if the ledger has an update in this node's name that another process made while this one ran."""
        last = view.head.last_round
        if self._alone_since is None:
            # An earlier run of this node may have sent an update in the round that is open as it starts.
            had_begun = view.reply.answered or self._folder.turn(last)
            self._alone_since = last if had_begun else last - 1
        unmade = view.reply.answered and last > self._alone_since and not self._folder.turn(last)
        beaten = turn and turn.round > self._alone_since and inclusion.recorded_digest(view, turn) != turn.digest
        if unmade or beaten:
            raise Failed(
                f"the ledger has an update in this node's name that it did not make, so a copy of {self._folder.path} "
                "is running somewhere else. This one has stopped. If you know of no copy, its key has been stolen: "
                "ask the operator to revoke it"
            )

    def _check_lists(self, view: LedgerView) -> None:
        """Stops training while the folder lacks the list of a request in its name, and resumes once it has it."""
        erased_lists.hear(self.member, view)
        lacking = erased_lists.missing(self._folder)
        if lacking and not self._lacks_lists:
            self._say(erased_lists.describe(lacking))
        if self._lacks_lists and not lacking:
            self._say("this node has the lists that it lacked, and trains again")
            self._unsent, self._done_with = None, 0
        self._lacks_lists = bool(lacking)
        erasure = self._folder.erasure()
        if lacking and erasure and erasure.stage is ErasureStage.MARKING:
            erasure.options.give_up_ms = 0  # marking takes turns
            self._folder.save_options(erasure.number, erasure.options)

    def _hear_before_signing(self, leaver: Leaver) -> None:
        """Asks whether the rules now let a partial request commit to its records. No request waits for the answer."""
        erasure = self._folder.erasure()
        goes_online = erasure and erasure.options.partial and not erasure.options.offline
        if goes_online and leaver.must_sign and not erased_lists.can_commit(self._folder):
            with suppress(Unavailable, Refused):
                erased_lists.hear(self.member, self.member.read())

    def _settle(self, view: LedgerView, round_: pb.Round, turn: Turn) -> None:
        def ask(probes: Probes, check: Callable[[], None]) -> list["Reply"]:
            return self._learner().ask(self._fetch(round_.model, f"the model of round {round_.number}"), probes, check)

        found = inclusion.judge(self.member, view, round_, turn)
        self._say(f"round {turn.round}: {', '.join([*figures.in_words(turn.loss, turn.accuracy), found.text])}")
        if leaver := self._leaver(ErasureStage.MARKING):
            leaver.review(view, round_, ask)
        digest = inclusion.recorded_digest(view, turn)
        self._folder.save_turn(replace(turn, digest=digest, outcome=found.text, proof=found.proof))

    def _take_turn(self, view: LedgerView, round_: pb.Round) -> None:
        try:
            if not self._unsent or self._unsent[0].round != round_.number:
                self._unsent = self._train(view, round_)
            turn, statement, contents = self._unsent
            if self.has_yet_to_file or self.has_left:
                self._unsent = None
                return
            self._folder.save_turn(turn)
            receipt = self.member.link.upload(statement, contents)
        except Refused as refusal:
            self._say(f"round {round_.number}: the gateway turned this node away: {refusal}")
        else:
            expected = api.Receipt(federation=self.member.federation, round=turn.round, update=turn.digest)
            if verify(api.Receipt, receipt, view.federation.charter.gateway_key) == expected:
                self._folder.save_turn(replace(turn, receipt=encode(receipt)))
        self._unsent = None

    def _train(self, view: LedgerView, round_: pb.Round) -> tuple[Turn, pb.Signed, bytes]:
        base = self._fetch(round_.base_model, f"the base model of round {round_.number}")
        # In this order, so that a marking turn never trains on the records that it is leaving behind.
        leaver, learner = self._leaver(ErasureStage.MARKING), self._learner()
        learner.forget(self._folder.forgotten())
        config = round_.config and fetch(self.member.link, round_.config, MAX_CONFIG_BYTES, "the task's config")
        learner.enter_round(view.head.depth + 1, config)
        trained = self._do_task(round_, learner, base)
        update, commitment = (
            leaver.shape(view, round_, learner, base, trained.update) if leaver else (trained.update, os.urandom(32))
        )
        contents = tensor_file.encode(update, os.urandom(32))
        loss, accuracy = trained.metrics.loss, trained.metrics.accuracy
        statement = pb.Statement(
            federation=self.member.federation,
            participant=self.member.id,
            round=round_.number,
            base_model=round_.base_model,
            update=hashlib.sha256(contents).digest(),
            examples=rounded_count(trained.examples),
            commitment=commitment,
        )
        statement.MergeFrom(figures.as_signed(loss, accuracy))
        turn = Turn(round_.number, statement.update, loss, accuracy)
        return turn, sign(self.member.key, statement), contents

    def _do_task(self, round_: pb.Round, learner: "Learner", base: bytes) -> "Trained":
        if round_.purpose == pb.Round.CALIBRATE:
            return learner.train_briefly(base)
        if round_.purpose != pb.Round.RAPID_RETRAIN:
            return learner.train(base)
        # Only those that every endorser named, and never a model that this node remembers from before a rollback.
        snapshots = [self._fetch(digest, f"a snapshot for round {round_.number}") for digest in round_.snapshots]
        return learner.train_rapidly(base, snapshots, round_.stands_for)

    def _fetch(self, digest: bytes, what: str) -> bytes:
        if self._model[0] != digest:
            size = tensor_file.max_file_size(self._learner().loaded_model.layout)
            self._model = digest, fetch(self.member.link, digest, size, what)
        return self._model[1]

    def _enter(self, view: LedgerView) -> None:
        """Moves to the state that the ledger shows, and says so if there is nothing to do in it."""
        state = State.FINISHED if view.head.last_round else State.WAITING
        if view.reply.participant.departed:
            state = State.DEPARTED
        elif view.reply.participant.revoked_ms:
            state = State.REVOKED
        elif not is_idle(view.federation, view.head):
            state = State.TRAINING
        if state is self.state:
            return
        if state not in TRANSITIONS[self.state]:
            raise Failed(f"{refiling.GONE_BACK}; tell the auditor")
        self.state = state
        if state is State.WAITING:
            self._say(f"waiting for {view.waiting_for}")
        elif state is State.FINISHED and not self._leaver(ErasureStage.MARKING):
            self._say("training has finished; while this node runs, it is available for retraining")

    def _erasure_number(self) -> int:
        erasure = self._folder.erasure()
        return erasure.number if erasure else 0

    def _leaver(self, stage: ErasureStage | None = None) -> Leaver | None:
        """Returns a leaver for the latest erasure, if there is one and it is at that stage."""
        erasure = self._folder.erasure()
        wanted = erasure and stage in (None, erasure.stage)
        return Leaver(self.member, erasure, self._say, self._clock) if erasure and wanted else None

    def _interrupted(self) -> bool:
        retry = self.setback is not None and self._clock() >= self.setback.retry_ms
        return retry or self.has_yet_to_file or self._has_own_news()

    def _has_own_news(self) -> bool:
        """Returns whether another command has begun an erasure in the folder, or given it the lists that it lacked."""
        has_lists_now = self._lacks_lists and not erased_lists.missing(self._folder)
        return has_lists_now or self._erasure_seen != self._erasure_number()
