"""Looks afresh for files whose deletion is on record: in the store, or by asking each organisation."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from chaincode.erasure.lookup import MAX_DIGESTS
from fl_core.base.errors import Failed, Unavailable
from fl_core.base.text import excerpt
from fl_core.ledger.api import Ledger
from fl_core.ledger.validation.channel import Channel
from fl_core.ledger.validation.endorsed_read import endorsed_result
from fl_core.messages.generated.audit_pb2 import Found, Lookup
from fl_core.messages.signing import decode, encode
from fl_core.store.api import Store

# An empty or mistaken store holds no deleted file either, so each must show that it has the federation's definition.
_WRONG_STORE = "lacks the federation's definition, so it is not the store that was used"


@dataclass(frozen=True)
class Search:
    """What a search for deleted files found."""

    by: str = ""  # who looked; empty if nobody did
    kept: frozenset[bytes] = frozenset()  # seen by the auditor, admitted by the operator, or seen by two organisations
    alleged: frozenset[bytes] = frozenset()  # on the word of one other organisation alone
    trouble: str = ""  # why somebody who should have looked did not
    through_block: int = 2**63  # deletions that were recorded in later blocks were not looked into


def in_store(store: Store, definition: bytes, digests: Set[bytes]) -> Search:
    try:
        held = frozenset(store.digests())
    except Unavailable as problem:
        return Search(trouble=str(problem))
    trouble = "" if definition in held else f"this folder's store {_WRONG_STORE}"
    return Search("this auditor", held.intersection(digests), trouble=trouble)


def by_asking(
    peers: Mapping[str, Ledger], names: Sequence[str], channel: Channel, definition: bytes, digests: Set[bytes]
) -> Search:
    """Asks each organisation's peer. `names` are the organisations, in the order of `peers`: the operator first."""
    found: dict[str, set[bytes]] = {}
    trouble = []
    for name, (source, ledger) in zip(names, peers.items(), strict=False):
        try:
            found[name] = _ask(ledger, name, channel, [definition, *digests])
        except (Failed, Unavailable) as problem:
            trouble.append(f"{source} could not be asked: {excerpt(str(problem))}")
            continue
        if definition not in found[name]:
            trouble.append(f"the store of {source} {_WRONG_STORE}")
    voices = Counter(digest for each in found.values() for digest in each if digest in digests)
    kept = frozenset(digest for digest, count in voices.items() if count > 1 or digest in found.get(names[0], ()))
    return Search(f"{' and '.join(peers)}, asked afresh,", kept, frozenset(voices) - kept, "; ".join(trouble))


def _ask(ledger: Ledger, organisation: str, channel: Channel, digests: Sequence[bytes]) -> set[bytes]:
    found: set[bytes] = set()
    for start in range(0, len(digests), MAX_DIGESTS):
        asked = encode(Lookup(nonce=os.urandom(16), digests=digests[start : start + MAX_DIGESTS]))
        answered, result, _ = endorsed_result(ledger.endorse("look_for", asked), channel, "look_for", [organisation])
        if answered != asked:
            raise Failed("its answer is to another question")
        found.update(decode(Found, result).digests)
    return found
