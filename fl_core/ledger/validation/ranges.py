"""Records and checks range reads as Fabric does: every key and version, or a Merkle summary if there are many."""

from collections.abc import Sequence
from hashlib import sha256

from fabric_protos.ledger.rwset.kvrwset.kv_rwset_pb2 import (
    QueryReads,
    QueryReadsMerkleSummary,
    RangeQueryInfo,
)

from fl_core.ledger.protocol.blocks import Version
from fl_core.ledger.world_state import WorldState, scan_end

_PEER_DEGREE = 50

Found = Sequence[tuple[str, Version]]


def record_scan(prefix: str, found: Found) -> RangeQueryInfo:
    bounds = {"start_key": prefix, "end_key": scan_end(prefix), "itr_exhausted": True}
    if len(found) > _PEER_DEGREE:
        return RangeQueryInfo(**bounds, reads_merkle_hashes=_summary(found, _PEER_DEGREE))
    return RangeQueryInfo(**bounds, raw_reads=_reads(found))


def still_holds(query: RangeQueryInfo, namespace: str, state: WorldState) -> bool:
    """Says whether the range would give the same keys at the same versions now."""
    # A reader that stopped early records the last key it saw as the end, so that key is inside the range.
    end = query.end_key.encode() + (b"" if query.itr_exhausted else b"\0") if query.end_key else b"\xff"
    found = state.versions_between(namespace, query.start_key.encode(), end)
    if not query.HasField("reads_merkle_hashes"):
        return found == [(r.key, (r.version.block_num, r.version.tx_num)) for r in query.raw_reads.kv_reads]
    recorded = query.reads_merkle_hashes
    if not 2 <= recorded.max_degree < len(found):
        return False
    now = _summary(found, recorded.max_degree)
    return (now.max_level, list(now.max_level_hashes)) == (
        recorded.max_level,
        list(recorded.max_level_hashes),
    )


def _reads(found: Found) -> QueryReads:
    reads = QueryReads()
    for key, (block, place) in found:
        version = reads.kv_reads.add(key=key).version
        version.block_num, version.tx_num = block, place
    return reads


def _summary(found: Found, degree: int) -> QueryReadsMerkleSummary:
    """Builds Fabric's Merkle summary: a node has up to `degree` + 1 children, and a lone hash moves up as it is."""
    width = degree + 1
    level = 1
    hashes = [
        sha256(_reads(found[first : first + width]).SerializeToString()).digest()
        for first in range(0, len(found), width)
    ]
    while len(hashes) > degree:
        families = [hashes[first : first + width] for first in range(0, len(hashes), width)]
        hashes = [sha256(b"".join(family)).digest() if family[1:] else family[0] for family in families]
        level += 1
    return QueryReadsMerkleSummary(max_degree=degree, max_level=level, max_level_hashes=hashes)
