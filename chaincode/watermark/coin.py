"""The secret coin that splits a leaver's probes into marks and controls.

The leaver commits to its probes, their labels and a seed. The coin comes from that seed and a model published
afterwards, so the leaver cannot choose it and the operator cannot learn it until the seed is spent. In every other
round it sends a blank, and its request opens those, so it cannot pick among coins that it has seen either.
Arguments of the wrong size raise ValueError: whoever takes them from outside refuses them first.
"""

import hashlib
import itertools
import struct
from collections.abc import Iterator, Sequence

from fl_core.store.api import DIGEST_SIZE

SEED_SIZE = 32
SALT_SIZE = 32

_WORD_RANGE = 2**64


def probe_digest(salt: bytes, probe: bytes) -> bytes:
    _require_size("a probe's salt", salt, SALT_SIZE)
    return hashlib.sha256(b"fedwitness/probe/v1\0" + salt + probe).digest()


def commitment(seed: bytes, digests: Sequence[bytes], labels: Sequence[int]) -> bytes:
    """Returns the hash that binds the seed, and each probe to its place and its label."""
    _require_size("the seed", seed, SEED_SIZE)
    if len(digests) != len(labels):
        raise ValueError(f"{len(digests)} probes cannot have {len(labels)} labels")
    state = hashlib.sha256(b"fedwitness/commitment/v1\0" + seed + len(digests).to_bytes(4, "big"))
    for digest, label in zip(digests, labels, strict=True):
        _require_size("a probe's digest", digest, DIGEST_SIZE)
        if not 0 <= label < 2**32:
            raise ValueError(f"a label is a class's number, not {label}")
        state.update(digest + struct.pack(">I", label))
    return state.digest()


def blank(seed: bytes, round_: int) -> bytes:
    """Returns what a site sends in a round in which it commits to nothing. Without the seed, it looks the same."""
    return hashlib.sha256(b"fedwitness/blank/v1\0" + seed + round_.to_bytes(4, "big")).digest()


def toss(seed: bytes, model_digest: bytes, count: int) -> list[bool]:
    """Returns, for each probe, whether it is a mark. A Fisher-Yates shuffle makes every half equally likely."""
    _require_size("the seed", seed, SEED_SIZE)
    _require_size("the model's digest", model_digest, DIGEST_SIZE)
    if not 0 < count < 2**32 or count % 2:
        raise ValueError(f"{count} probes cannot be split into equally many marks and controls")
    words = _words(b"fedwitness/coin/v1\0" + seed + model_digest + count.to_bytes(4, "big"))
    marks = [True] * (count // 2) + [False] * (count // 2)
    for last in range(count - 1, 0, -1):
        other = _below(last + 1, words)
        marks[last], marks[other] = marks[other], marks[last]
    return marks


def _words(key: bytes) -> Iterator[int]:
    for counter in itertools.count():
        yield from struct.unpack(">4Q", hashlib.sha256(key + counter.to_bytes(8, "big")).digest())


def _below(bound: int, words: Iterator[int]) -> int:
    # Words beyond the last whole multiple of the bound would favour small results.
    return next(word for word in words if word < _WORD_RANGE - _WORD_RANGE % bound) % bound


def _require_size(what: str, value: bytes, size: int) -> None:
    if len(value) != size:
        raise ValueError(f"{what} has {size} bytes, not {len(value)}")
