"""Random histories of erasure keep every promise. docs/model-checking.md describes the checker."""

from support.model.machine import seen
from support.model.runs import explore, run_seeds

from chaincode.erasure.answer import Adverse, name_of
from chaincode.erasure.verdict import BEST_TO_WORST


def test_hypothesis_finds_no_wrong_answer():
    seen.clear()
    explore(100)
    assert seen["histories"] >= 100


def test_seeded_histories_get_no_wrong_answer_and_reach_every_verdict():
    seen.clear()
    run_seeds(range(500))
    assert {*map(name_of, BEST_TO_WORST), *Adverse} - {Adverse.TEST_REFUSED} <= seen.keys()
