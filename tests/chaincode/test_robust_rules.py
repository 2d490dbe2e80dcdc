"""What each robust rule computes, against NumPy and SciPy. test_chaincode_aggregation.py has what all rules share."""

import hashlib
import os

import numpy as np
import pytest
from scipy import stats
from scipy.spatial import distance
from support.aggregating import Round
from support.tensor_files import SALT

from chaincode.aggregation.engine import sweep
from chaincode.aggregation.rules import RULE_NAMED, trimmed_mean
from fl_core.tensors.tensor_file import DTYPES, FLOAT_DTYPES, decode, encode

ROBUST = [rule for rule in RULE_NAMED if rule != "fedavg"]


def round_of(folder, updates, dtype=np.float64):
    """From a base of zeros, so that the model is the step. The weights differ, which no robust rule may heed."""
    updates = np.array(updates, dtype).reshape(len(updates), -1)
    round_ = Round(folder, {"w": np.zeros(updates.shape[1], dtype)})
    round_.digests = [round_.add(1 + 100 * place, w=update) for place, update in enumerate(updates)]
    return round_


def step(round_, **options):
    return round_.tensors(round_.aggregate(**options).model)["w"]


def chosen(round_, **options):
    return sorted(map(round_.digests.index, round_.aggregate(**options).used))


def scattered(count, size=9001):
    random = np.random.default_rng(count)
    return np.float32(random.normal(size=(count, size)) * random.uniform(0.5, 2, (count, 1)) + 1).astype(float)


@pytest.mark.parametrize("count", [3, 4, 10, 17, 64, 65, 150])
def test_median_and_trimmed_mean_are_numpys_and_scipys(tmp_path, count):
    updates = scattered(count)
    round_ = round_of(tmp_path, updates, np.float32)
    assert np.array_equal(step(round_, rule="median"), np.float32(np.median(updates, axis=0)))
    for outliers, cut in ((0, max(1, count // 5)), (1, 1)):
        expected = stats.trim_mean(updates, (cut + 0.5) / count)
        assert step(round_, rule="trimmed_mean", outliers=outliers) == pytest.approx(expected, rel=1e-7)
    assert chosen(round_, rule="median") == list(range(count))


@pytest.mark.parametrize("count", range(1, trimmed_mean.MAX_NETWORK + 1))
def test_the_network_sorts(count):
    if count <= 16:  # one that sorts all zeros and ones sorts everything
        table = np.arange(2**count) >> np.arange(count)[:, None] & 1
    else:
        table = np.random.default_rng(0).integers(0, 99, (count, 5000))
    assert np.array_equal(np.sort(table, axis=0), trimmed_mean._ranked(table))


@pytest.mark.parametrize(("count", "outliers", "keep"), [(5, 1, 0), (10, 2, 0), (10, 3, 4), (40, 10, 7)])
def test_krum_chooses_by_scipys_distances(tmp_path, count, outliers, keep):
    updates = scattered(count)
    round_ = round_of(tmp_path, updates, np.float32)
    nearest = np.sort(distance.cdist(updates, updates, "sqeuclidean"))[:, 1 : count - outliers - 1]
    order = np.argsort(nearest.sum(axis=1))
    assert np.array_equal(step(round_, rule="krum", outliers=outliers), updates[order[0]])

    kept, options = order[: keep or count - outliers], {"rule": "multi_krum", "outliers": outliers, "keep": keep}
    assert chosen(round_, **options) == sorted(kept)
    assert step(round_, **options) == pytest.approx(updates[kept].mean(axis=0), rel=1e-7)
    assert round_.aggregate(**options).left_out == {round_.digests[n]: "passed_over" for n in order[len(kept) :]}


@pytest.mark.parametrize("rule", ["fedavg", "median", "multi_krum"])
def test_clipping_shrinks_only_the_longer_updates(tmp_path, rule):
    updates = scattered(7)
    round_, norms = round_of(tmp_path, updates), np.linalg.norm(updates, axis=1)
    bound = float(np.median(norms)) + 1
    clipped = updates * np.minimum(1, bound / norms)[:, None]
    expected = {
        "fedavg": np.average(clipped, axis=0, weights=[each.weight for each in round_.contributions]),
        "median": np.median(clipped, axis=0),
        "multi_krum": clipped[chosen(round_, rule=rule)].mean(axis=0),
    }
    assert step(round_, rule=rule, clip_norm=bound) == pytest.approx(expected[rule], abs=1e-6)
    if rule == "fedavg":
        assert round_.aggregate(clip_norm=norms.max() + 1) == round_.aggregate()


@pytest.mark.parametrize(("cores", "stripe"), [(1, 1 << 18), (3, 1), (16, 9000)])
@pytest.mark.parametrize("pairs", [False, True])
def test_measurements_are_what_the_manual_describes_to_the_bit(tmp_path, monkeypatch, cores, stripe, pairs):
    monkeypatch.setattr(os, "cpu_count", lambda: cores)
    monkeypatch.setattr(sweep, "MAX_STRIPE", stripe)
    updates = scattered(3, 20_001) * np.logspace(-3, 3, 20_001)
    updates[2] = np.nextafter(2, 0)  # the largest sums that a block can have
    expected = np.zeros((3, 3))
    for start in range(0, updates.shape[1], 4096):
        block = updates[:, start : start + 4096]
        units = 2.0 ** (np.floor(np.log2(np.abs(block).max(axis=1) * (1 - 1e-15))) + 1 - 20)
        whole = np.rint(block / units[:, None]).astype(int).astype(object)
        expected += whole.dot(whole.T).astype(float) * np.outer(units, units)
    round_ = round_of(tmp_path, updates)
    sums = sweep.survey(round_.store, round_.layout, round_.digests, pairs=pairs).sums
    assert np.array_equal(sums, expected if pairs else expected.diagonal())


@pytest.mark.parametrize("power", [-149, -127, -110, -108, -107, -106, 0, 124])
def test_float32_is_measured_as_float64_is_at_the_ends_of_its_range(tmp_path, power):
    updates = (np.random.default_rng(0).uniform(-1, 1, (3, 5000)) * np.logspace(0, -12, 5000) * 2.0**power).astype("f4")
    narrow, wide = (round_of(tmp_path / kind, updates, np.dtype(kind)) for kind in ("f4", "f8"))
    sums = [sweep.survey(each.store, each.layout, each.digests, pairs=True).sums for each in (narrow, wide)]
    assert np.array_equal(*sums) and sums[0].all()


@pytest.mark.parametrize("poison", [-50, 1e30, -np.finfo(float).max])
@pytest.mark.parametrize("options", [*({"rule": rule} for rule in ROBUST), {"clip_norm": 15.0}], ids=str)
def test_two_poisoned_updates_in_ten_wreck_only_the_plain_mean(tmp_path, options, poison):
    honest = np.random.default_rng(0).normal(1, 0.05, (8, 200))
    round_ = round_of(tmp_path, [np.full(200, poison), np.full(200, poison), *honest])
    assert np.abs(step(round_) - 1).min() > 1
    assert np.abs(step(round_, **options) - 1).max() < 0.2


def test_an_enormous_update_does_not_hide_a_subtler_one(tmp_path):
    honest = np.random.default_rng(0).normal(0, 1e-4, (7, 100))
    round_ = round_of(tmp_path, [np.full(100, 3e38), np.full(100, 1e-3), *honest], np.float32)
    assert chosen(round_, rule="multi_krum", outliers=2) == list(range(2, 9))


def test_a_minority_that_agrees_exactly_is_not_chosen(tmp_path):
    round_ = round_of(tmp_path, [50, 50, 1, 2, 4])
    assert chosen(round_, rule="krum", outliers=2) == [3]


@pytest.mark.parametrize(
    ("updates", "expected"),
    [
        ([3], [3, 3, 3, 3]),
        ([1, 3], [2, 2, 2, 2]),
        ([1, 1, 90], [1, 1, 1, 1]),
        ([1, 1, 4, 90], [2.5, 2.5, 1, 2]),
        ([1, 3, np.nan, np.inf], [2, 2, 2, 2]),
    ],
)
def test_too_few_updates_for_the_parameters_still_make_a_model(tmp_path, updates, expected):
    round_ = round_of(tmp_path, updates)
    assert [step(round_, rule=rule, outliers=10, keep=30)[0] for rule in ROBUST] == expected


def test_a_tie_goes_to_the_lower_digest(tmp_path):
    round_ = round_of(tmp_path, [7] * 5)
    assert round_.aggregate(rule="krum").used == (min(round_.digests),)


def test_the_salts_of_those_passed_over_go_into_krums_model(tmp_path):
    round_ = round_of(tmp_path, [1, 2, 4, 90])
    salts = [decode(round_.store.read(digest), round_.layout).salt for digest in sorted(round_.digests)]
    salt = hashlib.sha256(b"fedwitness/model-salt/v1\0" + bytes(7) + b"\5round" + b"".join(salts)).digest()
    assert decode(round_.store.read(round_.aggregate(rule="krum").model), round_.layout).salt == salt


@pytest.mark.parametrize("options", [*({"rule": rule} for rule in ROBUST), {"clip_norm": 100.0}], ids=str)
def test_types_counters_buffers_and_frozen_layers_come_through(tmp_path, options):
    base = {name: np.zeros(2, dtype) for name, dtype in DTYPES.items()}
    base |= {"batches": np.array(10), "var": np.float32([0.5]), "frozen": np.float32([0.1, 0])}
    round_ = Round(tmp_path, base, batches="buffer", var="variance")
    for _ in range(5):
        round_.add(batches=7000, var=[-2], frozen=[0, -0.0], **{name: [1, 0.5] for name in DTYPES})
    moved = {name: np.array([1, 0.5 * (name in FLOAT_DTYPES)], dtype) for name, dtype in DTYPES.items()}
    expected = base | moved | {"batches": np.array(7010), "var": np.float32([0])}
    assert encode(round_.tensors(round_.aggregate(**options).model), SALT) == encode(expected, SALT)


@pytest.mark.parametrize("rule", RULE_NAMED)
def test_updates_of_all_zeros_leave_the_model_as_it_was(tmp_path, rule):
    assert step(round_of(tmp_path, np.zeros((4, 3))), rule=rule, clip_norm=1.0).tobytes() == bytes(24)


def test_krum_heeds_a_poisoned_buffer_but_not_the_size_of_a_site(tmp_path):
    base = {"w": np.float32([0]), "mean": np.float32([0]), "batches": np.array(0)}
    round_ = Round(tmp_path, base, mean="buffer", batches="buffer")
    poisoned = round_.add(w=[1], mean=[30], batches=10)
    for batches in (10, 10, 10, 100_000):
        round_.add(w=[1], mean=[0], batches=batches)
    assert round_.aggregate(rule="multi_krum").left_out == {poisoned: "passed_over"}


def test_a_correction_takes_out_the_update_as_it_was_clipped(tmp_path):
    round_ = round_of(tmp_path, [[30, 40], [6, 8]])
    long, short = round_.digests
    corrected = round_.correct([(long, -1.0), (short, 0.5)], clip_norms={long: 5.0})
    assert round_.tensors(corrected)["w"] == pytest.approx([0, 0])
