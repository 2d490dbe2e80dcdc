"""A node's link to a gateway in the same process. It makes the same checks as the service, without TLS."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from gateway.coordinator import Coordinator
from gateway.predictions import Predictions
from wire import node_pb2 as api
from wire import records_pb2 as pb


class LocalLink:
    def __init__(self, coordinator: Coordinator) -> None:
        self.coordinator = coordinator
        self._read = lru_cache(maxsize=1)(coordinator.store.read)  # so that a round's sites share one copy of its base

    def close(self) -> None:
        pass

    def enrol(self, request: api.EnrolRequest) -> api.Credentials:
        return self.enrol_all([request])[0]

    def enrol_all(self, requests: Sequence[api.EnrolRequest]) -> list[api.Credentials]:
        """In one transaction, as the service records those that arrive together."""
        checked = [self.coordinator.check_enrolment(request) for request in requests]
        if new := [request for request, (_, recorded) in zip(requests, checked, strict=True) if not recorded]:
            self.coordinator.enrol(new)
        return [credentials for credentials, _ in checked]

    def read(self, ask: pb.Ask) -> api.Endorsed:
        return self.coordinator.view([ask])

    def watch(self, interest: api.Interest, interrupted: Callable[[], bool]) -> api.Endorsed:
        return self.read(interest.ask)

    def download(self, digest: bytes, size: int) -> bytes:
        self.coordinator.check_published(digest)
        return self._read(digest)

    def upload(self, statement: pb.Signed, contents: bytes) -> pb.Signed:
        coordinator = self.coordinator
        checked = coordinator.check_statement(statement)
        with coordinator.arriving(checked):
            with coordinator.store.writer() as writer:
                writer.write(contents)
                coordinator.keep_update(writer, checked)
            coordinator.record([statement])
        return coordinator.receipt(checked)

    def file(self, filing: pb.Filing) -> None:
        self.coordinator.file(filing)

    def predict(self, query: api.Query) -> pb.Signed:
        return Predictions(self.coordinator).answer(query)
