"""Locates the key with which an organisation signs invites and countersigns requests."""

from pathlib import Path

from fl_core.ledger.consortium.folder import Consortium


def organisation_key(consortium: Consortium, organisation: str) -> Path:
    return key_in(consortium.home(organisation))


def key_in(home: Path) -> Path:
    return home / "signing.key"
