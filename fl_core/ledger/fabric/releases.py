"""Asks each organisation's chaincode server which release of fedwitness it runs.

The answer comes as a refusal, which a peer passes on but never endorses, so it cannot become a transaction.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

from fl_core.base.errors import Unavailable
from fl_core.base.release import RELEASE
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import Call, Contract, Refused, State
from fl_core.ledger.fabric.client import FabricLedger
from fl_core.ledger.protocol.identity import Identity

_QUESTION = "release"
_ANSWER = re.compile(r"fedwitness ([\w.+-]{1,40}), with rules up to version (\d{1,4})")


@dataclass(frozen=True)
class Release:
    """A release of fedwitness, by its server's own word."""

    name: str
    newest_rules: int


_FIRST = Release("0.1.0", 1)  # which does not know the question


def telling_release(contract: Contract, newest_rules: int) -> Contract:
    """Returns a contract that also answers the question."""

    def execute(call: Call, state: State) -> bytes:
        if call.function == _QUESTION:
            raise Refused(f"fedwitness {RELEASE}, with rules up to version {newest_rules}")
        return contract(call, state)

    return execute


def releases_in(consortium: Consortium, identity: Identity) -> dict[str, Release | None]:
    """Returns each organisation's release, or None for one whose peer or chaincode server does not answer."""

    def ask(organisation: str) -> Release | None:
        with closing(FabricLedger(consortium, identity, endorsers=[organisation], patience=1)) as ledger:
            try:
                ledger.endorse(_QUESTION, b"")
            except Refused as refusal:
                answer = _ANSWER.fullmatch(str(refusal))
                return Release(answer[1], int(answer[2])) if answer else _FIRST
            except Unavailable:
                pass
        return None

    with ThreadPoolExecutor(len(consortium.organisations)) as pool:
        return dict(zip(consortium.organisations, pool.map(ask, consortium.organisations), strict=True))
