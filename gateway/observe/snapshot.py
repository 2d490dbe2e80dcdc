"""Summarises a federation from a copy of its ledger, for any organisation's status and metrics."""

from typing import Any

from chaincode.erasure.answer import answer_to
from chaincode.erasure.verdict import proven_deadline
from chaincode.governance.founding import pinned_hash
from chaincode.state import LedgerState
from chaincode.verdict_text import facts, headline
from fl_core.base.clock import Clock
from fl_core.ledger.consortium.folder import Consortium
from gateway.core import planner
from gateway.federation.labels import labels_of
from gateway.federation.state_mirror import Mirror
from gateway.observe import attendance


class Summary:
    """Builds the status, and works each costly part out again only when something that it rests on has moved."""

    def __init__(self, consortium: Consortium, mirror: Mirror, clock: Clock) -> None:
        self._consortium, self._mirror, self._clock = consortium, mirror, clock
        self._requests_key: object = None
        self._requests: dict[str, Any] = {}
        self._round_key: object = None
        self._labels: dict[bytes, str] = {}
        self._left_out: list[dict[str, Any]] = []
        self._missing_in: LedgerState | None = None
        self._missing: list[dict[str, Any]] = []

    def now(self) -> dict[str, Any]:
        with self._mirror.reading() as state:
            head = state.head
            return {
                "ledger": self._consortium.kind,
                "genesis": pinned_hash(state.federation.charter).hex(),
                "rules_version": state.in_force.number,
                "enrolled": head.enrolled,
                "trained": head.depth,
                "rounds": state.federation.rules.rounds,
                "last_round": head.last_round,
                "model_round": head.model_round,
                "model": state.model.hex(),
                "waiting_for": planner.waiting_for(state),
                **self._about_sites(state),
                **self._about_requests(state),
            }

    def _about_sites(self, state: LedgerState) -> dict[str, Any]:
        head = state.head
        key = head.last_round, head.round_open, head.enrolled
        if key != self._round_key:
            self._round_key, self._labels = key, labels_of(self._consortium, state)
            self._left_out = [self._site(who) | {"rounds": n} for who, n in attendance.left_out(state).items()]
        if state is not self._missing_in:  # each block makes a new one
            self._missing_in, self._missing = state, [self._site(who) for who in attendance.missing(state)]
        return {"missing": self._missing, "left_out": self._left_out}

    def _site(self, who: bytes) -> dict[str, Any]:
        return {"participant": who.hex(), "label": self._labels.get(who)}

    def _about_requests(self, state: LedgerState) -> dict[str, Any]:
        requests, time_ms = state.requests.all(), self._clock()
        federation, head = state.federation, state.head
        due = [(time_ms > each.deadline_ms, time_ms > proven_deadline(federation, each)) for each in requests]
        key = requests, due, federation.version, head.model_round, head.enrolled > 0
        if key != self._requests_key:
            answers = [answer_to(state, request, time_ms) for request in requests]
            self._requests_key = key
            self._requests = {
                "requests": [{"id": a.request.id.hex(), "headline": headline(a), **facts(a)} for a in answers],
                "next_deadline_ms": min((a.request.deadline_ms for a in answers if not a.met), default=None),
            }
        return self._requests
