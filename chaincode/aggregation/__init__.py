"""Making a model from stored updates, so that every endorser and auditor gets the same bytes.

The store is not trusted. Every byte that reaches a model, or a reason for leaving an update out, was hashed
from the same private copy; a missing or wrong file raises MissingFile or WrongFile and decides nothing.
Memory is one model and a few megabytes for each core, however many updates there are.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from chaincode.aggregation.rules import MAX_WEIGHT, RULES, weighted_sum
from chaincode.aggregation.stripes import MALFORMED, NOT_FINITE, Draft, sweep
from wire.errors import BadInput, Failed
from wire.layout import Layout
from wire.store import Store

__all__ = [
    "MALFORMED",
    "MAX_WEIGHT",
    "NOT_FINITE",
    "RULES",
    "Aggregate",
    "Contribution",
    "aggregate",
    "correct",
]


@dataclass(frozen=True)
class Contribution:
    digest: bytes
    weight: int


@dataclass(frozen=True)
class Aggregate:
    model: bytes  # its digest; empty if no update was usable
    used: tuple[bytes, ...]  # in ascending order
    left_out: dict[bytes, str]  # MALFORMED or NOT_FINITE, in ascending order


def aggregate(
    store: Store,
    layout: Layout,
    base: bytes,
    contributions: Iterable[Contribution],
    *,
    context: bytes,
    rule: str = "fedavg",
    publish: bool = True,
) -> Aggregate:
    """The base plus the rule's combination of the usable updates. Stored only if `publish`."""
    if rule not in RULES:
        raise BadInput(f"there is no aggregation rule {rule!r}; choose from {', '.join(RULES)}")
    terms = _in_digest_order(contributions)
    left_out: dict[bytes, str] = {}
    while terms:
        draft = sweep(store, layout, base, terms, RULES[rule])
        left_out |= draft.faults
        terms = [(digest, weight) for digest, weight in terms if digest not in left_out]
        # A malformed update is seen before any of it is summed. One that is not finite may be seen too late.
        if terms and NOT_FINITE not in draft.faults.values():
            salt = _salt(b"fedwitness/model-salt/v1\0", context, draft.salts)
            used = tuple(digest for digest, _ in terms)
            return Aggregate(_finish(store, draft, salt, publish), used, dict(sorted(left_out.items())))
        del draft
    return Aggregate(b"", (), dict(sorted(left_out.items())))


def correct(
    store: Store,
    layout: Layout,
    base: bytes,
    terms: Sequence[tuple[bytes, float]],
    *,
    context: bytes,
    publish: bool = True,
) -> bytes:
    """The digest of the base plus the sum of coefficient × update, over parameters. Buffers keep their bytes.

    Every term must be usable, since a correction that skipped one would not be the one on record.
    """
    for digest, coefficient in terms:
        if not abs(coefficient) < MAX_WEIGHT:
            raise ValueError(f"update {digest.hex()} has the coefficient {coefficient}, which is out of range")
    draft = sweep(store, layout, base, sorted(terms), weighted_sum, parameters_only=True)
    if draft.faults:
        digest, reason = min(draft.faults.items())
        raise Failed(f"update {digest.hex()} is {reason.replace('_', ' ')}, so no model can be corrected by it")
    salt = _salt(b"fedwitness/correction-salt/v1\0", context, [draft.base_salt, *draft.salts])
    return _finish(store, draft, salt, publish)


def _in_digest_order(contributions: Iterable[Contribution]) -> list[tuple[bytes, float]]:
    weights: dict[bytes, float] = {}
    for each in contributions:
        if not 1 <= each.weight < MAX_WEIGHT:
            raise ValueError(f"update {each.digest.hex()} has the weight {each.weight}, which is out of range")
        if each.digest in weights:
            raise Failed(f"update {each.digest.hex()} is listed twice; a round counts each update once")
        weights[each.digest] = float(each.weight)
    return sorted(weights.items())


def _salt(domain: bytes, context: bytes, salts: Iterable[bytes]) -> bytes:
    return hashlib.sha256(b"".join([domain, len(context).to_bytes(8, "big"), context, *salts])).digest()


def _finish(store: Store, draft: Draft, salt: bytes, publish: bool) -> bytes:
    file = draft.salted(salt)
    return store.put(file) if publish else hashlib.sha256(file).digest()
