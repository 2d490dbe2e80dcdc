"""Chooses between Fabric and the embedded ledger."""

from collections.abc import Callable

from ledger.api import Ledger
from ledger.consortium import Consortium
from ledger.contract import Contract


def connect(consortium: Consortium, organisation: str, name: str, contract: Callable[[], Contract]) -> Ledger:
    """Connects to the ledger as one identity. Only the embedded ledger builds `contract`, when first used."""
    identity = consortium.identity(organisation, name)
    if consortium.kind == "embedded":
        from ledger.embedded import EmbeddedLedger

        return EmbeddedLedger(consortium, identity, contract)
    from ledger.client import FabricLedger

    return FabricLedger(consortium, identity)
