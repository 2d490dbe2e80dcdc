"""The key with which an organisation signs invites and countersigns requests."""

from pathlib import Path

from ledger.consortium import Consortium


def organisation_key(consortium: Consortium, organisation: str) -> Path:
    return consortium.home(organisation) / "signing.key"
