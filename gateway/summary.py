"""Summarises a running gateway's federation, for its status file and its metrics."""

from typing import Any

from chaincode.explanation import verdict_name
from chaincode.founding import pinned_hash
from chaincode.records import Records
from chaincode.verdict import verdict_on
from gateway import plan
from gateway.coordinator import Coordinator
from gateway.home import Address
from wire.clock import stamp


class Summary:
    """Builds the gateway's status from the mirror."""

    def __init__(self, coordinator: Coordinator, ledger: str, address: Address) -> None:
        self._coordinator = coordinator
        self._fixed = {"name": coordinator.definition.name, "ledger": ledger, "address": address.public}
        self._cache_key: object = None
        self._verdicts: list[dict[str, str]] = []

    def now(self) -> dict[str, Any]:
        with self._coordinator.mirror.reading() as records:
            head = records.head
            return self._fixed | {
                "genesis": pinned_hash(records.federation.charter).hex(),
                "enrolled": head.enrolled,
                "trained": head.depth,
                "rounds": records.federation.rules.rounds,
                "last_round": head.last_round,
                "model_round": head.model_round,
                "model": records.model.hex(),
                "waiting_for": plan.waiting_for(records),
                "requests": self._requests(records),
            }

    def _requests(self, records: Records) -> list[dict[str, str]]:
        """Returns each request's verdict, worked out again only when a request, the model or a deadline has moved."""
        requests, time_ms = records.requests.all(), self._coordinator.clock()
        cache_key = requests, records.head.model_round, [time_ms > request.deadline_ms for request in requests]
        if cache_key != self._cache_key:
            self._cache_key = cache_key
            self._verdicts = [
                {
                    "id": request.id.hex(),
                    "verdict": verdict_name(verdict_on(records, request, time_ms)),
                    "deadline": stamp(request.deadline_ms),
                }
                for request in requests
            ]
        return self._verdicts
