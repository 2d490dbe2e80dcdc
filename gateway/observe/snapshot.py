"""Summarises a running gateway's federation, for its status file and its metrics."""

from typing import Any

from chaincode.erasure.verdict import verdict_on
from chaincode.governance.founding import pinned_hash
from chaincode.state import LedgerState
from chaincode.verdict_text import verdict_name
from fl_core.base.clock import stamp
from gateway.core import planner
from gateway.core.coordinator import Coordinator
from gateway.federation.folder import Address


class Summary:
    """Builds the gateway's status from the mirror."""

    def __init__(self, coordinator: Coordinator, ledger: str, address: Address) -> None:
        self._coordinator = coordinator
        self._fixed = {"name": coordinator.definition.name, "ledger": ledger, "address": address.public}
        self._cache_key: object = None
        self._verdicts: list[dict[str, str]] = []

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

    def _requests(self, state: LedgerState) -> list[dict[str, str]]:
        """Returns each request's verdict, worked out again only when a request, the model or a deadline has moved."""
        requests, time_ms = state.requests.all(), self._coordinator.clock()
        cache_key = requests, state.head.model_round, [time_ms > request.deadline_ms for request in requests]
        if cache_key != self._cache_key:
            self._cache_key = cache_key
            self._verdicts = [
                {
                    "id": request.id.hex(),
                    "verdict": verdict_name(verdict_on(state, request, time_ms)),
                    "deadline": stamp(request.deadline_ms),
                }
                for request in requests
            ]
        return self._verdicts
