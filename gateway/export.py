"""Writes the current model for use elsewhere (`fl-gateway export-model`)."""

from pathlib import Path

from chaincode.erasure.fitness import require_fit, tainting_requests
from fl_core.base.errors import Unavailable
from fl_core.base.files import write_private
from fl_core.store.api import open_store
from gateway.federation.administrators import administrators_of
from gateway.federation.charter import load_founded
from gateway.federation.folder import Home


def export_model(folder: Path, output: Path, force: bool) -> int:
    """Writes the model and returns its round. It asks the ledger, which may know more than the gateway does."""
    try:
        with administrators_of(load_founded(folder)) as administrators, administrators.mirror.reading() as state:
            number, model = state.head.model_round, state.model
            if not force:
                require_fit(state.head, tainting_requests(state))
    except Unavailable as problem:
        if not force:
            raise Unavailable(
                f"the ledger cannot say whether the model may be used ({problem}); --force writes the last one that "
                "the gateway knew"
            ) from None
        status = Home(folder).last_status()
        number, model = status["model_round"], bytes.fromhex(status["model"])
    write_private(output, open_store(folder).read(model))
    return number
