"""The prediction service: labels only, signed together with the digest of the model that gave them."""

import logging
import threading
from functools import cached_property
from typing import TYPE_CHECKING

from chaincode.erasure.verdict import verdict_on
from chaincode.watermark.coin import SALT_SIZE
from fl_core.base.errors import BadInput, Unavailable
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.predictions import MAX_INPUTS
from fl_core.messages.signing import sign
from fl_nodes.watermark import Probes, SeededProbes
from fl_nodes.watermark.messages import probes_in
from gateway.core.coordinator import Coordinator
from gateway.setup.initial_model import own_model

if TYPE_CHECKING:
    from fl_nodes.ml.loaded_model import LoadedModel
    from fl_nodes.watermark.asking import Reply


class Predictions:
    """Answers queries with a published model."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._lock = threading.Lock()

    def answer(self, query: api.Query) -> pb.Signed:
        """Returns the signed answers. Seeded probes are kept in the store, so that any auditor can ask them again."""
        coordinator = self._coordinator
        probes, rows = self._read(query)
        coordinator.check_published(query.model)
        self.require_test(query.model, probes)
        if isinstance(probes, SeededProbes):
            coordinator.store.put(probes.to_bytes())
        with self._lock:
            replies = self._replies(query.model, probes, rows)
        answers = pb.Answers(
            federation=coordinator.federation,
            model=query.model,
            probes=[reply.digest for reply in replies],
            labels=[reply.answer for reply in replies],
        )
        return sign(coordinator.key, answers)

    def require_test(self, model: bytes, probes: Probes) -> None:
        """Refuses a query that no test can use, since sites that have left keep the shared certificate."""
        named, time_ms = probes.blank_mark().probes, self._coordinator.clock()
        with self._coordinator.mirror.reading() as state:
            untested = [each for each in state.requests.all() if each.HasField("mark") and not each.HasField("test")]
            verdicts = [verdict_on(state, each, time_ms) for each in untested if each.mark.probes == named]
        if not any(verdict.testable and verdict.model == model for verdict in verdicts):
            raise Refused("no erasure request awaits a test of this model with these probes")

    def weights(self, model: bytes) -> bytes:
        """Returns the file that answers for a model."""
        return self._coordinator.store.read(model)

    def _read(self, query: api.Query) -> tuple[Probes, range]:
        rows = range(query.first, query.first + query.count) if query.seeded else range(len(query.inputs))
        if not 0 < len(rows) <= MAX_INPUTS or not (query.seeded or len(query.salt) == SALT_SIZE):
            raise Refused(f"a query holds a {SALT_SIZE}-byte salt and 1 to {MAX_INPUTS} inputs")
        definition = self._coordinator.definition
        try:
            probes = probes_in(query, definition.input_shape)
        except BadInput as problem:
            raise Refused(str(problem)) from None
        if rows.stop > len(probes) or any(label >= len(definition.classes) for label in probes.labels):
            raise Refused("this query asks about a probe or a class that does not exist")
        return probes, rows

    def _replies(self, model: bytes, probes: Probes, rows: range) -> list["Reply"]:
        from fl_nodes.watermark.asking import ask

        try:
            self._loaded_model.load(self.weights(model))
            return ask(self._loaded_model, probes, rows)
        except BadInput as problem:
            # The caller is not told the operator's paths, and has done nothing wrong.
            logging.getLogger(__name__).error("the prediction service cannot run the model: %s", problem)
            raise Unavailable("the prediction service cannot run the model; its operator's log says why") from None

    @cached_property
    def _loaded_model(self) -> "LoadedModel":
        from fl_nodes.ml.loaded_model import LoadedModel  # PyTorch is loaded by the first query

        # A card's shortcuts in float32 could put an honest answer outside the margin that an auditor allows.
        return LoadedModel(self._coordinator.definition, "cpu", own_model(self._coordinator.home.federation))
