"""Links nodes to a gateway in the same process, with the service's checks but no TLS and no limits on rates."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache

from fl_core.base.errors import Failed
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import decode
from gateway.core.coordinator import Coordinator
from gateway.rpc.predictions import Predictions


class LocalLink:
    """Answers every site's calls. Each site reaches it through its own SiteLink."""

    def __init__(self, coordinator: Coordinator) -> None:
        self.coordinator = coordinator
        self._read = lru_cache(maxsize=1)(coordinator.store.read)  # so that a round's sites share one copy of its base

    def enrol_all(self, requests: Sequence[api.EnrolRequest]) -> list[api.Credentials]:
        """Enrols sites in one transaction, as the service records those that arrive together."""
        checked = [self.coordinator.check_enrolment(request) for request in requests]
        if new := [request for request, (_, recorded) in zip(requests, checked, strict=True) if not recorded]:
            self.coordinator.enrol(new)
        return [credentials for credentials, _ in checked]

    def read(self, ask: pb.Ask) -> api.Endorsed:
        return self.coordinator.view([ask])

    def download(self, digest: bytes, size: int) -> bytes:
        return self._read(digest)

    def upload(self, statement: pb.Signed, contents: bytes) -> pb.Signed:
        coordinator = self.coordinator
        if coordinator.is_recorded(statement):
            return coordinator.receipt(decode(pb.Statement, statement.body))
        checked = coordinator.check_statement(statement)
        with coordinator.pending.admitted(checked) as writer:
            writer.write(contents)
            try:
                coordinator.pending.keep(writer, checked)
                coordinator.record([statement])
            except Failed:
                coordinator.pending.discard(checked)
                raise
        return coordinator.receipt(checked)

    def file(self, filing: pb.Filing) -> None:
        self.coordinator.file(filing)

    def predict(self, query: api.Query) -> pb.Signed:
        return Predictions(self.coordinator).answer(query)


class SiteLink:
    """Makes one site's calls, and refuses those that the service would refuse to that site's certificate."""

    def __init__(self, gateway: LocalLink, participant: bytes) -> None:
        self._gateway, self._participant = gateway, participant

    def close(self) -> None:
        pass

    def enrol(self, request: api.EnrolRequest) -> api.Credentials:
        return self._gateway.enrol_all([request])[0]

    def read(self, ask: pb.Ask) -> api.Endorsed:
        self._require(ask.participant)
        return self._gateway.read(ask)

    def watch(self, interest: api.Interest, interrupted: Callable[[], bool]) -> api.Endorsed:
        return self.read(interest.ask)

    def training(self, participant: bytes, round_: int) -> AbstractContextManager[None]:
        return nullcontext()  # no round ends while a simulated node takes its turn

    def download(self, digest: bytes, size: int) -> bytes:
        self._gateway.coordinator.check_download(self._participant, digest)
        return self._gateway.download(digest, size)

    def upload(self, statement: pb.Signed, contents: bytes) -> pb.Signed:
        self._require(decode(pb.Statement, statement.body).participant)
        return self._gateway.upload(statement, contents)

    def file(self, filing: pb.Filing) -> None:
        self._gateway.file(filing)

    def predict(self, query: api.Query) -> pb.Signed:
        return self._gateway.predict(query)

    def _require(self, participant: bytes) -> None:
        if participant != self._participant:
            raise Refused("a site may call only in its own name")
