"""Ties a checkpoint to the verifier that made it, so that no audit rests on what other code once let pass.

Another verifier's checkpoint is emptied, and every block is checked again. Its blocks' hashes are kept, since a fork or
a ledger that was cut short must not get through just because the auditor upgraded.
"""

from fl_core.base.release import code_digest
from fl_core.ledger.world_state import WorldState

_NAMESPACE = "audit checkpoint"  # no chaincode can have this name
_MAKER, _SEEN = b"verifier", b"hashes seen"
_HASH_SIZE = 32


def stamp(state: WorldState) -> None:
    """Notes that this verifier checked every block so far. The height shows if another has added any since."""
    state.write(_NAMESPACE, [(_MAKER, code_digest().encode())], (state.height, 0))


def adopt(state: WorldState) -> list[bytes]:
    """Empties a checkpoint that another verifier made. Returns the hashes of the blocks that such verifiers saw."""
    with state.writing():
        joined, _ = state.entry(_NAMESPACE, _SEEN) or (b"", None)
        if state.height and state.entry(_NAMESPACE, _MAKER) != (code_digest().encode(), (state.height, 0)):
            held = b"".join(state.hash_at(number) or b"" for number in range(state.height))
            joined = held + joined[len(held) :]
            state.clear()
            state.write(_NAMESPACE, [(_SEEN, joined)], (0, 0))
    return [joined[start : start + _HASH_SIZE] for start in range(0, len(joined), _HASH_SIZE)]
