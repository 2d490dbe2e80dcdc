import csv
import math
from fractions import Fraction
from pathlib import Path

import pytest
from scipy import stats

from chaincode.crypto.statistics import GRID, confidence, exact_cutoff, fisher_p, gap_upper_bound, hoeffding_cutoff

COUNTS = [(marks, controls, n) for n in (1, 4) for marks in range(n + 1) for controls in range(n + 1)] + [
    (200, 0, 200),
    (0, 200, 200),
    (31, 12, 200),
    (150, 163, 200),
    (1040, 960, 2000),
]


@pytest.mark.parametrize(("marks", "controls", "n"), COUNTS)
def test_fisher_agrees_with_scipy(marks, controls, n):
    expected = stats.fisher_exact([[marks, n - marks], [controls, n - controls]], "greater").pvalue
    assert float(fisher_p(marks, controls, n)) == pytest.approx(expected, rel=1e-9, abs=0)


def test_fisher_is_exact_where_floats_underflow():
    assert fisher_p(2000, 0, 2000) == Fraction(1, math.comb(4000, 2000))


@pytest.mark.parametrize(("marks", "controls", "n"), COUNTS)
def test_gap_bound_is_scipys_rounded_outward(marks, controls, n):
    expected = stats.binomtest(marks, n).proportion_ci().high - stats.binomtest(controls, n).proportion_ci().low
    assert -1e-11 <= gap_upper_bound(marks, controls, n) - expected <= 2 / GRID


@pytest.mark.parametrize("n", [1, 20, 333, 2000])
@pytest.mark.parametrize("p0", ["0", "0.03", "0.5", "0.89", "1"])
@pytest.mark.parametrize("alpha", ["0.05", "0.001"])
def test_cutoffs_and_confidence_agree_with_floating_point(n, p0, alpha):
    p0, alpha = Fraction(p0), Fraction(alpha)
    cutoff = exact_cutoff(n, p0, alpha)
    assert stats.binom.sf(cutoff, n, float(p0)) <= alpha < stats.binom.sf(cutoff - 1, n, float(p0))
    assert hoeffding_cutoff(n, p0, alpha) == min(n, math.floor(n * p0 + math.sqrt(-n / 2 * math.log(alpha))))
    assert float(confidence(n, Fraction(11, 20), p0, alpha)) == pytest.approx(stats.binom.sf(cutoff, n, 0.55))


def test_papers_table_is_reproduced_but_for_two_cells():
    lines = (Path(__file__).parents[1] / "samples" / "a2e-table2.csv").read_text().splitlines()
    cells = list(csv.DictReader(line for line in lines if not line.startswith("#")))

    def differing(cutoff):
        return [
            (cell["dataset"], cell["method"][:3], cell["unlearning"])
            for cell in cells
            if round(confidence(20, Fraction(cell["p_a"]), Fraction(cell["p_0"]), Fraction(1, 20), cutoff), 4)
            != Fraction(cell["printed_tp"])
        ]

    assert len(cells) == 48
    assert differing(exact_cutoff) == [("MNIST", "BL1", "scale"), ("MNIST", "BL3", "scale")]
    assert len(differing(hoeffding_cutoff)) == 48 - 13


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (fisher_p, (11, 0, 10)),
        (fisher_p, (0, 0, 0)),
        (gap_upper_bound, (0, -1, 10)),
        (exact_cutoff, (10, Fraction(3, 2), Fraction(1, 20))),
        (hoeffding_cutoff, (10, Fraction(1, 2), Fraction(0))),
        (confidence, (10, Fraction(-1), Fraction(0), Fraction(1, 20))),
    ],
)
def test_impossible_arguments_are_refused(function, arguments):
    with pytest.raises(ValueError):
        function(*arguments)
