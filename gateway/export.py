"""Writes the current model for use elsewhere (`fl-gateway export-model`)."""

from pathlib import Path

from chaincode.erasure.fitness import require_fit, tainting_requests
from fl_core.base.errors import Unavailable
from fl_core.base.files import write_private
from fl_core.store.api import open_store
from fl_core.tensors.definition import read_definition
from fl_nodes.ml import exporting
from gateway.federation.administrators import administrators_of
from gateway.federation.charter import charter_in, load_founded
from gateway.federation.folder import Home
from gateway.setup.initial_model import own_model


def export_model(folder: Path, output: Path, force: bool, *, pretrained: bool = False) -> str:
    """Writes the model and says how to load it. It asks the ledger, which may know more than the gateway does."""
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
    store = open_store(folder)
    definition = read_definition(store, charter_in(folder).definition)
    if pretrained:
        exporting.save_pretrained(definition, own_model(folder), store.read(model), output)
    else:
        write_private(output, store.read(model))
    advice = exporting.how_to_load(definition, output, pretrained=pretrained)
    return f"Wrote the model of round {number} to {output}.\n{advice}"
