"""The watermark's statistics, in integers and fractions only, so that every endorser gets the same answer.

Counts and probabilities out of range raise ValueError: whoever takes them from outside refuses them first.
"""

from bisect import bisect_left
from collections.abc import Callable
from fractions import Fraction
from itertools import count
from math import comb

GRID = 2**20  # confidence bounds are multiples of 1/GRID, rounded outward
BOUND_TAIL = Fraction(1, 40)  # each bound holds with 97.5% confidence

Cutoff = Callable[[int, Fraction, Fraction], int]


def fisher_p(marks_right: int, controls_right: int, n: int) -> Fraction:
    """Returns the chance that a fair split of 2n probes gives the marks this many of the right answers or more."""
    _require_counts(n, marks_right, controls_right)
    right = marks_right + controls_right
    ways, total = comb(n, marks_right) * comb(n, controls_right), 0
    for marks in range(marks_right, min(n, right) + 1):
        total += ways
        controls = right - marks
        ways = ways * (n - marks) * controls // ((marks + 1) * (n - controls + 1))
    return Fraction(total, comb(2 * n, right))


def fisher_power(rate: Fraction, controls_right: int, n: int, alpha: Fraction) -> Fraction:
    """Returns the chance of p ≤ alpha beside these controls, from a model that gets each mark right at this rate."""
    needed = bisect_left(range(n + 1), True, key=lambda marks: fisher_p(marks, controls_right, n) <= alpha)
    return 1 - Fraction(*_at_most(needed - 1, n, _probability(rate)))


def gap_upper_bound(marks_right: int, controls_right: int, n: int) -> Fraction:
    """Returns the Clopper-Pearson upper bound of the marks' share minus the lower bound of the controls' share."""
    _require_counts(n, marks_right, controls_right)
    controls_lower_bound = 1 - _upper_bound(n - controls_right, n)
    return _upper_bound(marks_right, n) - controls_lower_bound


def exact_cutoff(n: int, p0: Fraction, alpha: Fraction) -> int:
    """Returns the smallest m with Pr(X > m) ≤ alpha, for X ~ Binomial(n, p0)."""
    p0, alpha = _test_parameters(n, p0, alpha)

    def rarely_exceeded(m: int) -> bool:
        ways, total = _at_most(m, n, p0)
        return total - ways <= alpha * total

    return bisect_left(range(n), True, key=rarely_exceeded)


def hoeffding_cutoff(n: int, p0: Fraction, alpha: Fraction) -> int:
    """Returns the cut-off printed in the A2E paper's Theorem 1: ⌊n·p0 + √(−n/2 · ln alpha)⌋, at most n."""
    p0, alpha = _test_parameters(n, p0, alpha)

    def beyond(m: int) -> bool:
        return m > n * p0 and _exp_exceeds(2 * (m - n * p0) ** 2 / n, 1 / alpha)

    return bisect_left(range(n + 1), True, key=beyond) - 1


def confidence(n: int, p_a: Fraction, p_0: Fraction, alpha: Fraction, cutoff: Cutoff = exact_cutoff) -> Fraction:
    """Returns Theorem 1's 1 − β: the chance that a model which still answers at the rate p_a exceeds the cut-off."""
    return 1 - Fraction(*_at_most(cutoff(n, p_0, alpha), n, _probability(p_a)))


def _upper_bound(right: int, n: int) -> Fraction:
    """Returns the lowest rate on the grid at which `right` or fewer of n has a chance of at most BOUND_TAIL."""

    def too_high(step: int) -> bool:
        ways, total = _at_most(right, n, Fraction(step, GRID))
        return ways * BOUND_TAIL.denominator <= total * BOUND_TAIL.numerator

    return Fraction(bisect_left(range(GRID), True, key=too_high), GRID)


def _at_most(m: int, n: int, p: Fraction) -> tuple[int, int]:
    """Returns Pr(X ≤ m) for X ~ Binomial(n, p), as a numerator and a denominator: reducing them costs the most."""
    if m >= n:
        return 1, 1
    if 2 * m > n:
        ways, total = _at_most(n - m - 1, n, 1 - p)
        return total - ways, total
    hit, miss = p.numerator, p.denominator - p.numerator
    ways, term = 0, 1
    for hits in range(m + 1):
        ways = ways * miss + term
        term = term * ((n - hits) * hit) // (hits + 1)
    return ways * miss ** (n - m), p.denominator**n


def _exp_exceeds(x: Fraction, limit: Fraction) -> bool:
    """Tells whether eˣ > limit, for x > 0. eˣ is irrational, so its series settles this in the end."""
    total, term = Fraction(1), Fraction(1)
    terms = count(1)
    while total <= limit:
        index = next(terms)
        term *= x / index
        total += term
        # Once each term is at most half the one before, the rest add up to less than this one.
        if index + 1 >= 2 * x and total + term <= limit:
            return False
    return True


def _test_parameters(n: int, p0: Fraction, alpha: Fraction) -> tuple[Fraction, Fraction]:
    _require_counts(n)
    if not 0 < alpha < 1:
        raise ValueError(f"alpha lies strictly between 0 and 1; {alpha} does not")
    return _probability(p0), Fraction(alpha)


def _probability(p: Fraction) -> Fraction:
    if not 0 <= p <= 1:
        raise ValueError(f"a probability lies between 0 and 1; {p} does not")
    return Fraction(p)


def _require_counts(n: int, *counts: int) -> None:
    if n < 1:
        raise ValueError(f"a test needs at least one probe, not {n}")
    for right in counts:
        if not 0 <= right <= n:
            raise ValueError(f"{right} of {n} probes cannot be right")
