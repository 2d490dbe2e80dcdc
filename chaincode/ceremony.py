"""The public powers of a secret that nobody knows, from Ethereum's KZG ceremony.

Credit is due to the ceremony's contributors and the Ethereum Foundation, which ran it. The secret is unknown
so long as one contributor destroyed their share. `ceremony.bin` holds [τ]₂ and then [τ⁰]₁ … [τ⁴⁰⁹⁵]₁ as
big-endian coordinates, which load without a square root each. `extract` rebuilds it from the original.
"""

import hashlib
from functools import cache, lru_cache
from importlib.resources import files

from py_arkworks_bls12381 import G1Point, G2Point

from fl_core.base.errors import Failed

POWER_COUNT = 4096
ORIGINAL_SHA256 = "d39b9f2d047cc9dca2de58f264b6a09448ccd34db967881a6713eacacf0f26b7"
EXTRACT_SHA256 = "c117c002ea1b1aaf8087897235e4421ac0fd37d610a536fcd7664c1f02d33263"

_G1_SIZE = 96
_G2_SIZE = 192
_G2_COUNT = 65


@lru_cache(maxsize=64)
def g1_powers(count: int) -> tuple[G1Point, ...]:
    """Returns the first `count` powers in G1: [τ⁰]₁ … [τ^(count-1)]₁."""
    if count > POWER_COUNT:
        raise ValueError(f"the ceremony gives {POWER_COUNT} powers, not {count}")
    starts = range(_G2_SIZE, _G2_SIZE + count * _G1_SIZE, _G1_SIZE)
    return tuple(G1Point.from_xy_bytes_unchecked_be(packaged()[at : at + _G1_SIZE]) for at in starts)


@cache
def g2_tau() -> G2Point:
    return G2Point.from_xy_bytes_unchecked_be(packaged()[:_G2_SIZE])


@cache
def packaged() -> bytes:
    """Returns `ceremony.bin`, checked by its digest. That stands in for checking each point, as `extract` did once."""
    data = files("chaincode").joinpath("ceremony.bin").read_bytes()
    if hashlib.sha256(data).hexdigest() != EXTRACT_SHA256:
        raise Failed("chaincode/ceremony.bin has been altered; install fedwitness again")
    return data


def extract(original: bytes) -> bytes:
    """Builds the contents of `ceremony.bin` from the ceremony's output in c-kzg's text format."""
    if hashlib.sha256(original).hexdigest() != ORIGINAL_SHA256:
        raise Failed(f"this is not the ceremony's output, whose SHA-256 is {ORIGINAL_SHA256}")
    # Two counts and the Lagrange basis come first, then the powers in G2, then the powers in G1.
    points = [bytes.fromhex(line) for line in original.decode().split()[2 + POWER_COUNT :]]
    tau = G2Point.from_compressed_bytes(points[1]).to_xy_bytes_be()
    return tau + b"".join(G1Point.from_compressed_bytes(p).to_xy_bytes_be() for p in points[_G2_COUNT:])
