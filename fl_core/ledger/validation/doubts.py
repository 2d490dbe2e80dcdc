"""Keeps other chaincodes' business from ending an audit.

A shared channel can hold transactions whose validity this verifier cannot work out. One that changes neither the
federation's records nor its chaincode's definition is passed over, and the keys that it would write are in doubt from
then on. So is whatever rests on those keys. Nothing that the federation's records rest on is ever passed over.
"""

from collections.abc import Iterable, Iterator

from fl_core.ledger.contract_api import CHAINCODE, LIFECYCLE
from fl_core.ledger.protocol.blocks import Transaction
from fl_core.ledger.world_state import LAST_CHARACTER, WorldState

LEGACY_LIFECYCLE = "lscc"  # it held the definitions until Fabric 2.0, each under its chaincode's name

Place = tuple[str, bytes]  # a namespace, or a private collection's, and a key


class Doubts:
    """The keys that transactions which were passed over may or may not have changed."""

    def __init__(self, state: WorldState) -> None:
        self._state = state

    def add(self, transaction: Transaction) -> None:
        for namespace, key in written_by(transaction):
            self._state.write(_doubted(namespace), [(key, b"")], (0, 0))

    def cover(self, namespace: str, keys: Iterable[bytes]) -> bool:
        return any(self._state.entries(_doubted(namespace), list(keys)))

    def cover_reads_of(self, transaction: Transaction) -> bool:
        for namespace, effects in transaction.effects.items():
            if namespace == CHAINCODE and not effects.private:
                continue  # no record is ever in doubt
            if self.cover(namespace, (read.key.encode() for read in effects.public.reads)):
                return True
            for query in effects.public.range_queries_info:
                end = (query.end_key or LAST_CHARACTER).encode() + b"\0"
                if self._state.versions_between(_doubted(namespace), query.start_key.encode(), end):
                    return True
            for collection, hashed in effects.private:
                if self.cover(hashed_namespace(namespace, collection), (read.key_hash for read in hashed.hashed_reads)):
                    return True
        return False


def hashed_namespace(namespace: str, collection: str) -> str:
    """Returns the namespace in which a peer keeps the hashes of a private collection."""
    return f"{namespace}$$h{collection}"


def written_by(transaction: Transaction) -> Iterator[Place]:
    """Yields each key whose value or metadata a transaction changes."""
    for namespace, effects in transaction.effects.items():
        for write in (*effects.public.writes, *effects.public.metadata_writes):
            yield namespace, write.key.encode()
        for collection, hashed in effects.private:
            for write in (*hashed.hashed_writes, *hashed.metadata_writes):
                yield hashed_namespace(namespace, collection), write.key_hash


def bears_on_the_federation(transaction: Transaction) -> bool:
    """Tells whether a transaction changes the federation's records, or the definition of its chaincode."""
    ours = CHAINCODE.encode()
    return any(
        namespace == CHAINCODE
        or (namespace == LIFECYCLE and key.split(b"/")[2:3] == [ours])
        or (namespace, key) == (LEGACY_LIFECYCLE, ours)
        for namespace, key in written_by(transaction)
    )


def _doubted(namespace: str) -> str:
    return f"in doubt {namespace}"  # no chaincode can have such a name
