"""The prediction service: labels only, signed together with the digest of the model that gave them."""

import logging
import threading
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from chaincode.watermark.coin import SALT_SIZE, probe_digest
from fl_core.base.errors import BadInput, Unavailable
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.predictions import MAX_INPUTS, unpack
from fl_core.messages.signing import sign
from gateway.core.coordinator import Coordinator
from gateway.setup.initial_model import own_model

if TYPE_CHECKING:
    from fl_nodes.ml.loaded_model import LoadedModel


class Predictions:
    """Answers queries with a published model."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._lock = threading.Lock()

    def answer(self, query: api.Query) -> pb.Signed:
        if len(query.salt) != SALT_SIZE or not 0 < len(query.inputs) <= MAX_INPUTS:
            raise Refused(f"a query holds a {SALT_SIZE}-byte salt and 1 to {MAX_INPUTS} inputs")
        coordinator = self._coordinator
        coordinator.check_published(query.model)
        inputs = unpack(query.inputs, coordinator.definition.input_shape)
        with self._lock:
            labels = self.labels(query.model, inputs)
        digests = [probe_digest(query.salt, probe) for probe in query.inputs]
        answers = pb.Answers(federation=coordinator.federation, model=query.model, probes=digests, labels=labels)
        return sign(coordinator.key, answers)

    def labels(self, model: bytes, inputs: np.ndarray) -> list[int]:
        try:
            self._loaded_model.load(self._coordinator.store.read(model))
            return self._loaded_model.predict(inputs)
        except BadInput as problem:
            # The caller is not told the operator's paths, and has done nothing wrong.
            logging.getLogger(__name__).error("the prediction service cannot run the model: %s", problem)
            raise Unavailable("the prediction service cannot run the model; its operator's log says why") from None

    @cached_property
    def _loaded_model(self) -> "LoadedModel":
        from fl_nodes.ml.loaded_model import LoadedModel  # PyTorch is loaded by the first query

        # A card's shortcuts in float32 could put an honest answer outside the margin that an auditor allows.
        return LoadedModel(self._coordinator.definition, "cpu", own_model(self._coordinator.home.federation))
