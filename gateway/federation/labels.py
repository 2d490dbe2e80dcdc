"""Keeps an organisation's own names for the sites that it invited. They never leave its folder."""

from pathlib import Path

from chaincode.state import LedgerState
from fl_core.base.errors import BadInput
from fl_core.base.files import write_private
from fl_core.ledger.consortium.folder import Consortium
from fl_core.messages.signing import pseudonym

_LONGEST = 80


def check_label(label: str) -> str:
    label = label.strip()
    if not (0 < len(label) <= _LONGEST and label.isprintable()):
        raise BadInput(f"--label takes one line of up to {_LONGEST} characters")
    return label


def keep_label(consortium: Consortium, invite_key: bytes, label: str) -> None:
    write_private(_folder(consortium) / invite_key.hex(), label.encode())


def labels_of(consortium: Consortium, state: LedgerState) -> dict[bytes, str]:
    """Returns the label of each participant that enrolled by a labelled invite."""
    files = _folder(consortium).glob("[0-9a-f]" * 64)
    claims = {file: state.claims.get(bytes.fromhex(file.name)) for file in files}
    return {pseudonym(claim.participant_key): file.read_text("utf-8") for file, claim in claims.items() if claim}


def _folder(consortium: Consortium) -> Path:
    return consortium.home(consortium.own[0]) / "labels"
