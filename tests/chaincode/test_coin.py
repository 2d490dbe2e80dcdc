import hashlib
from collections import Counter
from fractions import Fraction

import pytest
from scipy import stats

from chaincode.crypto.statistics import fisher_p
from chaincode.watermark.coin import commitment, probe_digest, toss

SEED, FIRST, SECOND = bytes(range(32)), b"\1" * 32, b"\2" * 32


def models(count):
    return [hashlib.sha256(b"model %d" % index).digest() for index in range(count)]


def test_formats_are_the_manuals():
    assert probe_digest(SEED, b"probe") == hashlib.sha256(b"fedwitness/probe/v1\0" + SEED + b"probe").digest()
    preimage = b"fedwitness/commitment/v1\0" + SEED + b"\0\0\0\1" + FIRST + b"\0\0\0\7"
    assert commitment(SEED, [FIRST], [7]) == hashlib.sha256(preimage).digest()

    key = b"fedwitness/coin/v1\0" + SEED + FIRST + (40).to_bytes(4)
    stream = b"".join(hashlib.sha256(key + block.to_bytes(8)).digest() for block in range(10))
    marks = [index < 20 for index in range(40)]
    for draw, last in enumerate(range(39, 0, -1)):
        other = int.from_bytes(stream[8 * draw : 8 * draw + 8]) % (last + 1)
        marks[last], marks[other] = marks[other], marks[last]
    assert toss(SEED, FIRST, 40) == marks


def test_commitment_binds_seed_probes_order_and_labels():
    openings = [
        (SEED, [FIRST, SECOND], [0, 1]),
        (FIRST, [FIRST, SECOND], [0, 1]),
        (SEED, [SECOND, FIRST], [1, 0]),
        (SEED, [FIRST, SECOND], [1, 0]),
        (SEED, [FIRST], [0]),
    ]
    assert len({commitment(*opening) for opening in openings}) == len(openings)


def test_coin_needs_both_the_seed_and_the_model():
    assert toss(SEED, FIRST, 400) not in (toss(SEED, SECOND, 400), toss(SECOND, FIRST, 400))


def test_every_half_is_equally_likely():
    halves = Counter(tuple(toss(SEED, model, 6)) for model in models(10_000))
    assert len(halves) == 20 and all(sum(half) == 3 for half in halves)
    assert stats.chisquare(list(halves.values())).pvalue > 0.001


def test_model_that_never_saw_the_coin_is_accused_no_more_often_than_alpha():
    n, tosses = 200, [toss(SEED, model, 400) for model in models(10_000)]
    for right in (slice(40), slice(200), slice(None, None, 2), slice(30, None)):
        outcomes = Counter((sum(marks[right]), len(marks[right])) for marks in tosses)
        p_values = [(fisher_p(marks, total - marks, n), times) for (marks, total), times in outcomes.items()]
        for alpha in (Fraction(1, 1000), Fraction(1, 100), Fraction(1, 20)):
            accused = sum(times for p, times in p_values if p <= alpha)
            # A true rate of exactly alpha would exceed this once in 10,000 such experiments.
            assert accused <= stats.binom.isf(1e-4, len(tosses), float(alpha))


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (probe_digest, (b"short", b"probe")),
        (commitment, (b"short", [FIRST], [0])),
        (commitment, (SEED, [b"short"], [0])),
        (commitment, (SEED, [FIRST], [0, 1])),
        (commitment, (SEED, [FIRST], [-1])),
        (toss, (b"short", FIRST, 2)),
        (toss, (SEED, b"", 2)),
        (toss, (SEED, FIRST, 3)),
        (toss, (SEED, FIRST, 0)),
    ],
)
def test_arguments_of_the_wrong_size_are_refused(function, arguments):
    with pytest.raises(ValueError):
        function(*arguments)
