"""Chooses between Fabric and the embedded ledger."""

from collections.abc import Callable

from fl_core.ledger.api import Ledger
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import Contract


def connect(consortium: Consortium, organisation: str, name: str, contract: Callable[[], Contract]) -> Ledger:
    """Connects to the ledger as one identity. Only the embedded ledger builds `contract`, when first used."""
    identity = consortium.identity(organisation, name)
    if consortium.kind == "embedded":
        from fl_core.ledger.embedded import EmbeddedLedger

        return EmbeddedLedger(consortium, identity, contract)
    from fl_core.ledger.fabric.client import FabricLedger

    return FabricLedger(consortium, identity)
