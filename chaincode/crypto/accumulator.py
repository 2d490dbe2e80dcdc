"""A set accumulator with no secret: a KZG commitment (Kate, Zaverucha and Goldberg, 2010) on BLS12-381.

A bucket's accumulator commits to f(X) = ∏(X − hᵢ) over its members. A witness opens f at h: to zero for a
member, to any other value for a non-member. A witness says nothing about the other members, so an audit
also rebuilds the accumulators from the full list. Nothing given to a verifier is assumed to be well formed.
"""

import hashlib
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from py_arkworks_bls12381 import GT, G1Point, G2Point, Scalar

from chaincode.ceremony import POWER_COUNT, g1_powers, g2_tau
from fl_core.base.errors import Failed
from fl_core.store.api import DIGEST_SIZE

ORDER = 0x73EDA753299D7D483339D80809A1D80553BDA402FFFE5BFEFFFFFFFF00000001
POINT_SIZE = 48
VALUE_SIZE = 32
MEMBER_WITNESS_SIZE = POINT_SIZE
ABSENT_WITNESS_SIZE = POINT_SIZE + VALUE_SIZE

# A witness costs time in proportion to its bucket; a bucket costs the ledger 48 bytes.
_MAX_AVERAGE_BUCKET = 30

Polynomial = list[int]  # lowest degree first


class BadProof(Failed):
    """A witness does not prove what it is offered for."""


def accumulate(digests: Iterable[bytes]) -> list[bytes]:
    """Returns one accumulator for each bucket, whatever the order of `digests`."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(lambda bucket: _commit(_vanishing(bucket)), _buckets(digests)))


def witnesses(members: Iterable[bytes], wanted: Sequence[bytes]) -> list[bytes]:
    """Returns, for each wanted digest, a proof that it is or is not in `accumulate(members)`."""
    buckets = _buckets(members)
    places = [_bucket_index(digest, len(buckets)) for digest in wanted]
    polynomials = {place: _vanishing(buckets[place]) for place in set(places)}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(_open, (polynomials[place] for place in places), map(element, wanted)))


def bucket_value(accumulators: Sequence[bytes], digest: bytes) -> bytes:
    """Returns the accumulator of the bucket that `digest` falls in. Any other would truthfully call it absent."""
    count = len(accumulators)
    if count.bit_count() != 1:
        raise BadProof(f"a round's accumulators number a power of two, not {count}")
    return accumulators[_bucket_index(digest, count)]


def verify_member(accumulator: bytes, digest: bytes, witness: bytes) -> None:
    _require_size("a membership witness", witness, MEMBER_WITNESS_SIZE)
    if not _opens(accumulator, digest, 0, witness):
        raise BadProof(f"the witness does not show that update {digest.hex()} is in the accumulator")


def verify_absent(accumulator: bytes, digest: bytes, witness: bytes) -> None:
    _require_size("a non-membership witness", witness, ABSENT_WITNESS_SIZE)
    value = int.from_bytes(witness[POINT_SIZE:], "big")
    # The library reduces scalars silently, and a multiple of the order is a member's zero in disguise.
    if not 0 < value < ORDER:
        raise BadProof("a non-membership witness needs a value above zero and below the group's order")
    if not _opens(accumulator, digest, value, witness[:POINT_SIZE]):
        raise BadProof(f"the witness does not show that update {digest.hex()} is absent from the accumulator")


def element(digest: bytes) -> int:
    """Maps a digest into the scalar field. It is hashed again, or digests that differ by the order would collide."""
    _require_size("a digest", digest, DIGEST_SIZE)
    return int.from_bytes(hashlib.sha256(b"fedwitness/accumulator/v1\0" + digest).digest(), "big") % ORDER


def bucket_count(member_count: int) -> int:
    count = 1
    while member_count > count * _MAX_AVERAGE_BUCKET:
        count *= 2
    return count


def _bucket_index(digest: bytes, count: int) -> int:
    _require_size("a digest", digest, DIGEST_SIZE)
    return int.from_bytes(digest, "big") * count >> 8 * DIGEST_SIZE


def _buckets(digests: Iterable[bytes]) -> list[list[bytes]]:
    members: set[bytes] = set()
    for digest in digests:
        if digest in members:
            raise Failed(f"update {digest.hex()} is listed twice; an accumulator holds each update once")
        members.add(digest)
    buckets: list[list[bytes]] = [[] for _ in range(bucket_count(len(members)))]
    for digest in members:
        buckets[_bucket_index(digest, len(buckets))].append(digest)
    if max(map(len, buckets)) >= POWER_COUNT:
        raise Failed(f"over {POWER_COUNT - 1} updates share a digest prefix, which is no accident; abandon the round")
    return buckets


def _vanishing(bucket: Iterable[bytes]) -> Polynomial:
    product = [1]
    for root in map(element, bucket):
        product = [(low - root * high) % ORDER for low, high in zip([0, *product], [*product, 0], strict=True)]
    return product


def _commit(polynomial: Polynomial) -> bytes:
    # One power for each coefficient, or an error: the library would drop the surplus without a word.
    powers = list(g1_powers(len(polynomial)))
    scalars = [Scalar.from_le_bytes(term.to_bytes(VALUE_SIZE, "little")) for term in polynomial]
    return G1Point.multiexp_unchecked(powers, scalars).to_compressed_bytes()


def _open(polynomial: Polynomial, at: int) -> bytes:
    """Returns the KZG opening of a polynomial at a point. Horner's rule gives the quotient along with the value."""
    steps, value = [], 0
    for term in reversed(polynomial):
        value = (value * at + term) % ORDER
        steps.append(value)
    opening = _commit(steps[:-1][::-1])
    return opening + value.to_bytes(VALUE_SIZE, "big") if value else opening


def _opens(accumulator: bytes, digest: bytes, value: int, opening: bytes) -> bool:
    """Checks a KZG opening: e(A − [y]₁ + h·W, [1]₂) = e(W, [τ]₂), multiplying in the cheaper group."""
    commitment, quotient = _point("the accumulator", accumulator), _point("the witness", opening)
    if commitment == G1Point.identity():
        raise BadProof("the accumulator is the point at infinity, in which everything would be a member")
    left = commitment + quotient * Scalar(element(digest))
    if value:
        left -= G1Point() * Scalar(value)
    return GT.pairing_check([left, -quotient], [G2Point(), g2_tau()])


def _point(what: str, encoded: bytes) -> G1Point:
    _require_size(what, encoded, POINT_SIZE)
    try:
        point = G1Point.from_compressed_bytes(encoded)
    except ValueError:
        raise BadProof(f"{what} is not a point of the group G1") from None
    if point.to_compressed_bytes() != encoded:
        raise BadProof(f"{what} is not in its canonical encoding")
    return point


def _require_size(what: str, value: bytes, size: int) -> None:
    if len(value) != size:
        raise BadProof(f"{what} has {size} bytes, not {len(value)}")
