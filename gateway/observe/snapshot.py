"""Summarises a running gateway's federation, for its status file and its metrics."""

from typing import Any

from chaincode.erasure.answer import answer_to
from chaincode.erasure.verdict import proven_deadline
from chaincode.governance.founding import pinned_hash
from chaincode.state import LedgerState
from chaincode.verdict_text import facts, headline
from gateway.core import planner
from gateway.core.coordinator import Coordinator
from gateway.federation.folder import Address


class Summary:
    """Builds the gateway's status from the mirror."""

    def __init__(self, coordinator: Coordinator, ledger: str, address: Address) -> None:
        self._coordinator = coordinator
        self._fixed = {"name": coordinator.definition.name, "ledger": ledger, "address": address.public}
        self._cache_key: object = None
        self._verdicts: list[dict[str, Any]] = []

    def now(self) -> dict[str, Any]:
        with self._coordinator.mirror.reading() as state:
            head = state.head
            return self._fixed | {
                "genesis": pinned_hash(state.federation.charter).hex(),
                "enrolled": head.enrolled,
                "trained": head.depth,
                "rounds": state.federation.rules.rounds,
                "last_round": head.last_round,
                "model_round": head.model_round,
                "model": state.model.hex(),
                "waiting_for": planner.waiting_for(state),
                "requests": self._requests(state),
            }

    def _requests(self, state: LedgerState) -> list[dict[str, Any]]:
        """Returns each request's answer, worked out again only when something that it rests on has moved."""
        requests, time_ms = state.requests.all(), self._coordinator.clock()
        federation, head = state.federation, state.head
        due = [(time_ms > each.deadline_ms, time_ms > proven_deadline(federation, each)) for each in requests]
        cache_key = requests, due, federation.version, head.model_round, head.enrolled > 0
        if cache_key != self._cache_key:
            self._cache_key = cache_key
            answers = [answer_to(state, request, time_ms) for request in requests]
            self._verdicts = [
                {"id": each.request.id.hex(), "headline": headline(each), **facts(each)} for each in answers
            ]
        return self._verdicts
