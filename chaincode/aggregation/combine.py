"""Combines a round's updates by a rule, or corrects a model by them.

The store is not trusted. Every byte that reaches a model, or a reason for leaving an update out, was hashed from the
same private copy; a missing or wrong file raises MissingFile or WrongFile and decides nothing. Memory is one model and
some megabytes for each core. docs/aggregation.md gives each rule's arithmetic.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from chaincode.aggregation.engine.norms import clip_factor
from chaincode.aggregation.engine.step import mean, weighted_sum
from chaincode.aggregation.engine.sweep import NOT_FINITE, Draft, Survey, Term, survey, sweep
from chaincode.aggregation.rule import MAX_WEIGHT, Rule
from chaincode.aggregation.rules import fedavg
from fl_core.base.errors import Failed
from fl_core.store.api import Bytes, Store
from fl_core.tensors.layout import Layout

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
    rule: Rule = fedavg.RULE,
    outliers: int = 0,
    keep: int = 0,
    clip_norm: float = 0.0,
    publish: bool = True,
) -> Aggregate:
    """Returns the base plus the rule's combination of the usable updates. The model is stored only if `publish`.

    The rule's parameters mean what they do in the ledger's Robustness, where 0 asks for the default.
    """
    terms = [Term(digest, weight if rule.is_mean else 1.0) for digest, weight in _in_digest_order(contributions)]
    left_out: dict[bytes, str] = {}
    salts: list[bytes] = []
    if rule.choose or clip_norm:
        found = survey(store, layout, [term.digest for term in terms], pairs=bool(rule.choose))
        # Also the salts of those passed over, or whoever was chosen could have foreseen the model's digest.
        salts, left_out = list(found.salts.values()), found.faults
        if rule.choose and len(salts) > 2:  # each of two is as far from the other
            chosen = set(rule.choose(found.sums, _tolerated(outliers, len(salts)), keep))
            left_out |= {digest: PASSED_OVER for place, digest in enumerate(found.salts) if place not in chosen}
        terms = _clipped([term for term in terms if term.digest not in left_out], found, lambda _: clip_norm)
    while terms:
        draft = _combine(store, layout, base, terms, rule, outliers)
        left_out |= draft.faults
        terms = [term for term in terms if term.digest not in left_out]
        # A malformed update is seen before any of it is summed. One that is not finite may be seen too late.
        if terms and NOT_FINITE not in draft.faults.values():
            salt = derive_salt(b"fedwitness/model-salt/v1\0", context, salts or draft.salts)
            used = tuple(term.digest for term in terms)
            return Aggregate(publish_if(publish, store, draft.salted(salt)), used, dict(sorted(left_out.items())))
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
    return publish_if(publish, store, draft.salted(salt))


def _combine(store: Store, layout: Layout, base: bytes, terms: Sequence[Term], rule: Rule, outliers: int) -> Draft:
    combine = rule.combine
    if combine is None:
        return sweep(store, layout, base, terms, mean)
    return sweep(
        store, layout, base, terms, lambda rows, _: combine(rows, _tolerated(outliers, rows.count)), side_by_side=True
    )


def _tolerated(outliers: int, updates: int) -> int:
    """Returns how many outliers to allow for: always a minority, or no rule could tell them from the rest."""
    return min(outliers or max(1, updates // 5), (updates - 1) // 2)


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


def publish_if(publish: bool, store: Store, file: Bytes) -> bytes:
    return store.put(file) if publish else hashlib.sha256(file).digest()
