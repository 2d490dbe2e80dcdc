"""Makes a model from stored updates, so that every endorser and auditor gets the same bytes.

The store is not trusted. Every byte that reaches a model, or a reason for leaving an update out, was hashed from the
same private copy; a missing or wrong file raises MissingFile or WrongFile and decides nothing. Memory is one model and
some megabytes for each core. docs/aggregation.md gives each rule's arithmetic.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from chaincode.aggregation.engine.norms import clip_factor, krum_order
from chaincode.aggregation.engine.step import MAX_WEIGHT, Rows, fedavg, weighted_sum
from chaincode.aggregation.engine.sweep import MALFORMED, NOT_FINITE, Draft, Survey, Term, survey, sweep
from chaincode.aggregation.rules.trimmed_mean import trimmed_mean
from fl_core.base.errors import BadInput, Failed
from fl_core.store.api import Store
from fl_core.tensors.layout import Layout

__all__ = [
    "MALFORMED",
    "MAX_WEIGHT",
    "NOT_FINITE",
    "PASSED_OVER",
    "RULES",
    "Aggregate",
    "Contribution",
    "aggregate",
    "correct",
]

RULES = ("fedavg", "median", "trimmed_mean", "krum", "multi_krum")
PASSED_OVER = "passed_over"


@dataclass(frozen=True)
class Contribution:
    """Names one update of a round, with its weight."""

    digest: bytes
    weight: int


@dataclass(frozen=True)
class Aggregate:
    """Holds a new model's digest, and says which updates went into it."""

    model: bytes  # its digest; empty if no update was usable
    used: tuple[bytes, ...]  # in ascending order
    left_out: dict[bytes, str]  # MALFORMED, NOT_FINITE or PASSED_OVER, in ascending order


def aggregate(
    store: Store,
    layout: Layout,
    base: bytes,
    contributions: Iterable[Contribution],
    *,
    context: bytes,
    rule: str = "fedavg",
    outliers: int = 0,
    keep: int = 0,
    clip_norm: float = 0.0,
    publish: bool = True,
) -> Aggregate:
    """Returns the base plus the rule's combination of the usable updates. The model is stored only if `publish`.

    The rule's parameters mean what they do in the ledger's Robustness, where 0 asks for the default.
    """
    if rule not in RULES:
        raise BadInput(f"there is no aggregation rule {rule!r}; choose from {', '.join(RULES)}")
    # Only FedAvg believes a count of examples. The others are for federations in which some may lie.
    terms = [Term(digest, weight if rule == "fedavg" else 1.0) for digest, weight in _in_digest_order(contributions)]
    left_out: dict[bytes, str] = {}
    salts: list[bytes] = []
    chooses = rule in ("krum", "multi_krum")
    if chooses or clip_norm:
        found = survey(store, layout, [term.digest for term in terms], pairs=chooses)
        # Also the salts of those passed over, or whoever Krum chose could have foreseen the model's digest.
        salts, left_out = list(found.salts.values()), found.faults
        if chooses:
            left_out |= _passed_over(found, outliers, 1 if rule == "krum" else keep)
        terms = _clipped([term for term in terms if term.digest not in left_out], found, lambda _: clip_norm)
    while terms:
        draft = _combine(store, layout, base, terms, rule, outliers)
        left_out |= draft.faults
        terms = [term for term in terms if term.digest not in left_out]
        # A malformed update is seen before any of it is summed. One that is not finite may be seen too late.
        if terms and NOT_FINITE not in draft.faults.values():
            salt = derive_salt(b"fedwitness/model-salt/v1\0", context, salts or draft.salts)
            used = tuple(term.digest for term in terms)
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
    clip_norms: Mapping[bytes, float] | None = None,
    publish: bool = True,
) -> bytes:
    """Returns the digest of the base plus the sum of coefficient × update. Buffers keep their bytes.

    Every term must be usable, since a correction that skipped one would not be the one on record. An update in
    `clip_norms` is first clipped again, as it was in its own round.
    """
    for digest, coefficient in terms:
        if not abs(coefficient) < MAX_WEIGHT:
            raise ValueError(f"update {digest.hex()} has the coefficient {coefficient}, which is out of range")
    ordered = [Term(*term) for term in sorted(terms)]
    if clip_norms:
        ordered = _clipped(ordered, survey(store, layout, clip_norms, pairs=False), clip_norms.__getitem__)
    draft = sweep(store, layout, base, ordered, weighted_sum, parameters_only=True)
    if draft.faults:
        digest, reason = min(draft.faults.items())
        raise Failed(f"update {digest.hex()} is {reason.replace('_', ' ')}, so no model can be corrected by it")
    salt = derive_salt(b"fedwitness/correction-salt/v1\0", context, [draft.base_salt, *draft.salts])
    return _finish(store, draft, salt, publish)


def _combine(store: Store, layout: Layout, base: bytes, terms: Sequence[Term], rule: str, outliers: int) -> Draft:
    if rule not in ("median", "trimmed_mean"):
        return sweep(store, layout, base, terms, fedavg)
    return sweep(
        store, layout, base, terms, partial(_trim, len(terms) if rule == "median" else outliers), side_by_side=True
    )


def _trim(outliers: int, rows: Rows, length: int) -> np.ndarray:
    return trimmed_mean(rows, length, cut=_tolerated(outliers, rows.count))


def _tolerated(outliers: int, updates: int) -> int:
    """Returns how many outliers to allow for: always a minority, or no rule could tell them from the rest."""
    return min(outliers or max(1, updates // 5), (updates - 1) // 2)


def _passed_over(found: Survey, outliers: int, keep: int) -> dict[bytes, str]:
    digests = list(found.salts)
    if len(digests) < 3:  # each of two is as far from the other
        return {}
    outliers = _tolerated(outliers, len(digests))
    kept = min(keep or len(digests), len(digests) - outliers)
    return {digests[place]: PASSED_OVER for place in krum_order(found.sums, outliers)[kept:]}


def _clipped(terms: Iterable[Term], found: Survey, bound: Callable[[bytes], float]) -> list[Term]:
    squares = found.sums.diagonal() if found.sums.ndim == 2 else found.sums
    factors = {digest: clip_factor(square, bound(digest)) for digest, square in zip(found.salts, squares, strict=True)}
    return [term._replace(clip_factor=factors.get(term.digest, 1.0)) for term in terms]


def _in_digest_order(contributions: Iterable[Contribution]) -> list[tuple[bytes, float]]:
    weights: dict[bytes, float] = {}
    for each in contributions:
        if not 1 <= each.weight < MAX_WEIGHT:
            raise ValueError(f"update {each.digest.hex()} has the weight {each.weight}, which is out of range")
        if each.digest in weights:
            raise Failed(f"update {each.digest.hex()} is listed twice; a round counts each update once")
        weights[each.digest] = float(each.weight)
    return sorted(weights.items())


def derive_salt(domain: bytes, context: bytes, salts: Iterable[bytes]) -> bytes:
    return hashlib.sha256(b"".join([domain, len(context).to_bytes(8, "big"), context, *salts])).digest()


def _finish(store: Store, draft: Draft, salt: bytes, publish: bool) -> bytes:
    file = draft.salted(salt)
    return store.put(file) if publish else hashlib.sha256(file).digest()
