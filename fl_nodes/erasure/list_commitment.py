"""Commits to a list of erased records: a Merkle tree as in RFC 6962, with a salted leaf for each record.

Without the list's secret nobody can test a guess at a record, or tell how many there are. One record's salt and the
path from its leaf prove that it is listed, and show nothing of the others.
"""

import hashlib
import hmac
from collections.abc import Iterable, Sequence


def salt_of(secret: bytes, fingerprint: bytes) -> bytes:
    return hmac.digest(secret, b"fedwitness record salt\0" + fingerprint, "sha256")


def leaf(salt: bytes, fingerprint: bytes) -> bytes:
    return hashlib.sha256(b"\0" + salt + fingerprint).digest()


def commitment(secret: bytes, fingerprints: Iterable[bytes]) -> bytes:
    """Returns the root over the records' leaves, which are sorted so that their order tells nothing."""
    return _root(sorted({leaf(salt_of(secret, each), each) for each in fingerprints}))


def _root(leaves: Sequence[bytes]) -> bytes:
    if len(leaves) <= 1:
        return leaves[0] if leaves else hashlib.sha256().digest()
    split = 1 << (len(leaves) - 1).bit_length() - 1  # the largest power of two below the count
    return hashlib.sha256(b"\1" + _root(leaves[:split]) + _root(leaves[split:])).digest()
