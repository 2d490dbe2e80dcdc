"""Finds a model whose file is damaged or missing, and computes it again if its inputs are still there.

Only the thread that deletes erased files may call `attend`. Any other could bring a model back just after its deletion.
"""

import logging
import time

from chaincode.erasure import lineage
from chaincode.rounds.close import job_of
from chaincode.rounds.jobs import compute
from fl_core.base.errors import Failed
from fl_core.store.api import MissingFile, Store, WrongFile
from fl_core.store.packed import require_intact
from gateway.federation.state_mirror import Mirror

log = logging.getLogger(__name__)

_LOOK_AGAIN_S = 10  # so that nobody can keep the gateway hashing


class Repairs:
    """The models that something has cast doubt on."""

    def __init__(self, store: Store, mirror: Mirror) -> None:
        self._store, self._mirror = store, mirror
        self._suspects: dict[bytes, str] = {}  # by digest, with what is wrong if that is known
        self._looked: dict[bytes, float] = {}

    @property
    def trouble(self) -> str:
        return "; ".join(filter(None, self._suspects.copy().values()))

    @property
    def pending(self) -> bool:
        return bool(self._suspects)

    def suspect(self, model: bytes) -> None:
        self._suspects.setdefault(model, "")

    def attend(self) -> None:
        now = time.monotonic()
        self._looked = {model: at for model, at in self._looked.items() if at > now - _LOOK_AGAIN_S}
        for model in self._suspects.copy().keys() - self._looked.keys():
            self._looked[model] = now
            problem = self._mend(model)
            if not problem:
                del self._suspects[model]
            elif problem != self._suspects[model]:
                log.error("%s", problem)
                self._suspects[model] = problem

    def _mend(self, model: bytes) -> str:
        """Mends a model, and first those that it needs. Returns why it could not."""
        damaged = []
        while not self._is_sound(model):
            with self._mirror.reading() as state:
                round_ = state.rounds[state.files[model].round]
                if lineage.retired_under(state, round_.number):
                    break
                if not round_.number:
                    return _lost(model, 0, "it cannot be computed")
                damaged.append((round_, job_of(state, round_)))
            model = round_.base_model
        for round_, job in reversed(damaged):
            try:
                if compute(self._store, job, publish=False).model != round_.model:
                    return _lost(round_.model, round_.number, "its inputs give another model")
            except (Failed, MissingFile, WrongFile) as problem:
                return _lost(round_.model, round_.number, f"it cannot be computed again, since {problem}")
            self._store.delete(round_.model)
            compute(self._store, job, publish=True)
            log.warning("the model of round %d was damaged or missing, and has been computed again", round_.number)
        return ""

    def _is_sound(self, model: bytes) -> bool:
        try:
            require_intact(self._store, model)
        except (MissingFile, WrongFile):
            return False
        return True


def _lost(model: bytes, number: int, why: str) -> str:
    return f"file {model.hex()}, the model of round {number}, is damaged or missing, and {why}; put a copy in the store"
