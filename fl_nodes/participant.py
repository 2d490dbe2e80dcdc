"""A node's life, one step at a time: hear from the ledger, check its last turn, take its next.

A real node calls `step` in a loop. A simulation gathers many nodes' `interest` into one read and calls `act`.
"""

import hashlib
import math
import os
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from chaincode.rounds.lifecycle import has_ended, is_selected, next_purpose
from fl_core.base.clock import Clock, now_ms
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import encode, sign, verify
from fl_core.tensors import tensor_file
from fl_nodes import inclusion
from fl_nodes.client.link import fetch
from fl_nodes.client.session import LedgerView, Membership
from fl_nodes.erasure.leaver import Leaver
from fl_nodes.journal import Turn

if TYPE_CHECKING:
    from fl_nodes.training.learner import Learner, Trained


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
        self._done_with = 0
        self._unsent: tuple[Turn, pb.Signed, bytes] | None = None
        self._model = (b"", b"")  # the last one fetched, by digest
        self._leaving_seen = self._departure_number()
        self._idle: bool | None = None  # whether no round was open or due when last heard
        self.training_is_over = self.is_revoked = False

    @property
    def has_left(self) -> bool:
        departure = self._folder.departure()
        return departure is not None and not departure.intent.partial and departure.progress.HasField("request")

    @property
    def has_yet_to_file(self) -> bool:
        leaver = self._leaver()
        return leaver is not None and leaver.is_due

    def step(self) -> None:
        """Waits for news from the ledger, and acts on it."""
        self.attend()
        if self.has_left:
            return
        interest, link = self.interest(), self.member.link
        fresh = self._idle is None or self._leaving_seen != self._departure_number()
        self._leaving_seen = self._departure_number()
        endorsed = link.read(interest.ask) if fresh else link.watch(interest, self._interrupted)
        if endorsed.envelope:
            self.act(interest, endorsed)

    def attend(self) -> None:
        if leaver := self._leaver():
            leaver.attend()

    def interest(self) -> api.Interest:
        """Returns what to ask the ledger, and what would count as news."""
        turn = self._folder.last_turn()
        return api.Interest(
            ask=self.member.ask(round_=turn.round if turn and not turn.outcome else 0),
            done_with=self._done_with,
            idleness=not self._idle or self._marker() is not None,
        )

    def act(self, interest: api.Interest, endorsed: api.Endorsed) -> None:
        """Verifies the ledger's answer, settles the last turn, and takes the next if there is one."""
        view = self.member.verify_view(interest.ask, endorsed)
        turn, mine = self._folder.turn(interest.ask.round), view.rounds.get(interest.ask.round)
        if turn and mine and has_ended(mine):
            self._settle(view, mine, turn)
        self.is_revoked = view.reply.participant.revoked_ms > 0
        self._note_idleness(view)
        if marker := self._marker():
            marker.keep_training_going(view)
        if (leaver := self._leaver()) and leaver.is_due:
            leaver.attend()  # the request cuts any open round short, so this sight is out of date
            return
        round_ = view.rounds[view.head.last_round]
        if round_.status == pb.Round.OPEN and is_selected(round_, self.member.id) and not self.has_left:
            turn = self._folder.turn(round_.number)
            if round_.number > self._done_with and not view.reply.answered and not (turn and turn.receipt):
                self._take_turn(view, round_)
            self._done_with = round_.number

    def _settle(self, view: LedgerView, round_: pb.Round, turn: Turn) -> None:
        def answer(inputs: np.ndarray) -> list[int]:
            loaded_model = self._learner().loaded_model
            loaded_model.load(self._fetch(round_.model, f"the model of round {round_.number}"))
            return loaded_model.predict(inputs)

        found = inclusion.judge(self.member, view, round_, turn)
        self._say(f"round {turn.round}: loss {turn.loss:.3f}, accuracy {turn.accuracy:.1%}, {found.text}")
        if marker := self._marker():
            marker.review(view, round_, answer)
        digest = inclusion.recorded_digest(view, turn)
        self._folder.save_turn(replace(turn, digest=digest, outcome=found.text, proof=found.proof))

    def _take_turn(self, view: LedgerView, round_: pb.Round) -> None:
        try:
            if not self._unsent or self._unsent[0].round != round_.number:
                self._unsent = self._train(view, round_)
            turn, statement, contents = self._unsent
            if (leaver := self._leaver()) and (leaver.is_due or self.has_left):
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
        marker, learner = self._marker(), self._learner()
        learner.forget(self._folder.forgotten())
        trained = self._do_task(round_, learner, base)
        update, commitment = (
            marker.shape(view, round_, learner, base, trained.update) if marker else (trained.update, os.urandom(32))
        )
        contents = tensor_file.encode(update, os.urandom(32))
        loss = trained.metrics.loss if math.isfinite(trained.metrics.loss) else math.inf
        statement = pb.Statement(
            federation=self.member.federation,
            participant=self.member.id,
            round=round_.number,
            base_model=round_.base_model,
            update=hashlib.sha256(contents).digest(),
            examples=trained.examples,
            loss_milli=round(min(max(1000 * loss, 0), 2**32 - 1)),
            accuracy_ppm=round(1e6 * trained.metrics.accuracy),
            commitment=commitment,
        )
        turn = Turn(round_.number, statement.update, loss, trained.metrics.accuracy)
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

    def _note_idleness(self, view: LedgerView) -> None:
        idle = not view.head.round_open and next_purpose(view.federation, view.head) is None
        if idle and not self._idle and not self._marker():
            finished = "training has finished; while this node runs, it is available for retraining"
            self._say(finished if view.head.last_round else f"waiting for {view.waiting_for}")
        self._idle, self.training_is_over = idle, idle and view.head.last_round > 0

    def _departure_number(self) -> int:
        departure = self._folder.departure()
        return departure.number if departure else 0

    def _leaver(self) -> Leaver | None:
        departure = self._folder.departure()
        return Leaver(self.member, departure, self._say, self._clock) if departure else None

    def _marker(self) -> Leaver | None:
        leaver = self._leaver()
        return leaver if leaver and leaver.is_marking else None

    def _interrupted(self) -> bool:
        leaver = self._leaver()
        return leaver is not None and (leaver.is_due or self._leaving_seen != self._departure_number())
