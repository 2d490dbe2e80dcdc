import hashlib
import io
import itertools
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import psutil
import pytest
from support.aggregating import MIXED, Round
from support.tensor_files import SALT, reversed_file

from chaincode.aggregation.combine import Aggregate, Contribution
from chaincode.aggregation.engine import sweep
from chaincode.aggregation.rules import RULE_NAMED
from fl_core.base.errors import Failed
from fl_core.store.api import FolderStore, MissingFile, WrongFile
from fl_core.tensors.tensor_file import DTYPES, FLOAT_DTYPES, decode, encode, update_layout

# Every rule, and clipping, must pass the tests that take `options`.
OPTIONS = [{"rule": rule} for rule in RULE_NAMED] + [{"clip_norm": 2.0}, {"rule": "multi_krum", "clip_norm": 2.0}]


@pytest.fixture(params=OPTIONS, ids=lambda options: "-".join(map(str, options.values())))
def options(request):
    return request.param


@pytest.fixture
def mixed(tmp_path):
    round_ = Round(tmp_path, MIXED)
    for weight in (1, 600, 2**29 - 1, 123_456_789, 987_654):
        round_.add(weight)
    return round_


@pytest.fixture
def short_stripes(monkeypatch):
    monkeypatch.setattr(sweep, "MAX_STRIPE", 4)


def test_model_is_what_the_manual_describes(mixed):
    ordered = sorted(mixed.contributions, key=lambda each: each.digest)
    files = [decode(mixed.store.read(each.digest), update_layout(mixed.layout)) for each in ordered]
    model = {}
    for spec in mixed.layout:
        total = np.zeros(spec.shape)
        for each, file in zip(ordered, files, strict=True):
            total += file.tensors[spec.name].astype(float) * each.weight
        mean = total / sum(each.weight for each in ordered)
        moved = MIXED[spec.name].astype(float) + (mean if spec.dtype in FLOAT_DTYPES else np.rint(mean))
        model[spec.name] = np.array(moved if spec.dtype == "F64" else np.float32(moved), DTYPES[spec.dtype])
    salts = b"".join(file.salt for file in files)
    salt = hashlib.sha256(b"fedwitness/model-salt/v1\0" + bytes(7) + b"\5round" + salts).digest()
    result = mixed.aggregate()
    assert mixed.store.read(result.model) == encode(model, salt)
    assert (result.used, result.left_out) == (tuple(each.digest for each in ordered), {})


def test_arrival_order_changes_nothing(tmp_path, options):
    round_ = Round(tmp_path, {"w": np.zeros(2, np.float32)})
    for values in ([1e8, 1e30], [1, 1], [-1e8, -1e30]):
        round_.add(w=values)
    (model,) = {round_.aggregate(order, **options).model for order in itertools.permutations(round_.contributions)}
    if options == {"rule": "fedavg"}:
        assert round_.tensors(model)["w"][0] == np.float32(1 / 3)


@pytest.mark.parametrize(("cores", "stripe"), [(1, 1), (2, 5), (3, 16), (16, 2)])
def test_cores_and_stripes_change_nothing(mixed, monkeypatch, cores, stripe, options):
    expected = mixed.aggregate(**options)
    monkeypatch.setattr(os, "cpu_count", lambda: cores)
    monkeypatch.setattr(sweep, "MAX_STRIPE", stripe)
    assert mixed.aggregate(**options) == expected


def test_processor_features_change_nothing(tmp_path):
    round_ = Round(tmp_path, {name: np.ones(1501, dtype) for name, dtype in DTYPES.items()})
    for weight in (3, 77, 2**29 - 1, *range(1, 64)):
        round_.add(weight)
    script = f"""
from chaincode.aggregation.combine import *
from chaincode.aggregation.rules import RULE_NAMED
from fl_core.tensors.layout import TensorSpec
from fl_core.store.api import FolderStore
arguments = FolderStore({str(tmp_path)!r}), {round_.layout}, {round_.base}
for options in {OPTIONS}:
    options["rule"] = RULE_NAMED[options.get("rule", "fedavg")]
    for count in (5, 66):
        print(aggregate(*arguments, {round_.contributions}[:count], context=b"round", **options).model.hex())
"""
    features = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    environment = os.environ | {"NPY_DISABLE_CPU_FEATURES": " ".join(features)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    here = [round_.aggregate(round_.contributions[:count], **options) for options in OPTIONS for count in (5, 66)]
    assert printed.split() == [each.model.hex() for each in here]


def test_tensors_in_another_order_are_matched_by_name(tmp_path, short_stripes):
    ours, theirs = Round(tmp_path / "ours", MIXED), Round(tmp_path / "theirs", MIXED)
    theirs.base = theirs.store.put(reversed_file(MIXED))
    for weight in (1, 2):
        ours.add(weight)
        theirs.add(weight, write=reversed_file)
    assert encode(theirs.tensors(), SALT) == encode(ours.tensors(), SALT)


@pytest.mark.parametrize("name", DTYPES)
def test_type_is_kept_and_saturates(tmp_path, name):
    dtype = DTYPES[name]
    if name in FLOAT_DTYPES:
        high = ml_dtypes.finfo(dtype).max
        low, push = -high, np.finfo(np.float64 if name == "F64" else np.float32).max
    else:
        low, high = (0, 1) if name == "BOOL" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        push = 2**63 - 1
    round_ = Round(tmp_path, {"w": np.array([high, low, 0, high], dtype)})
    round_.add(2**29 - 1, w=[push, -push, 1, push])
    round_.add(2**29 - 1, w=[push, -push, 1, -push])
    assert round_.tensors()["w"].tobytes() == np.array([high, low, 1, high], dtype).tobytes()


def test_counter_keeps_its_shape_and_is_rounded(tmp_path):
    round_ = Round(tmp_path, {"batches": np.array(10), "seed": np.array([2**62 + 1])}, batches="buffer")
    round_.add(1, batches=1, seed=[2])
    round_.add(3, batches=2, seed=[2])
    model = round_.tensors()
    assert (model["batches"].shape, model["batches"].dtype, model["batches"]) == ((), np.int64, 12)
    assert model["seed"].tolist() == [2**62 + 3]


def test_variance_stops_at_zero_and_a_frozen_layer_stays(tmp_path):
    base = {"var": np.float32([0.5]), "mean": np.float32([0.5]), "frozen": np.float32([0.1])}
    round_ = Round(tmp_path, base, var="variance", mean="buffer")
    round_.add(var=[-2], mean=[-2], frozen=[0])
    assert round_.tensors() == {"var": 0, "mean": -1.5, "frozen": base["frozen"]}


def test_model_holds_no_negative_zero_infinity_or_nan(tmp_path):
    round_ = Round(tmp_path, {"w": np.float16([-0.0, 0, -np.inf, np.nan])})
    round_.add(w=[-0.0, -1e-20, 0, 0])
    assert round_.tensors()["w"].tobytes() == np.float16([0, 0, -65504, 0]).tobytes()


@pytest.mark.parametrize("count", [3, 70], ids=["few", "many"])
def test_no_rule_lets_the_sign_of_a_zero_through(tmp_path, options, count):
    round_ = Round(tmp_path, {"w": np.float32([-0.0, -0.0])})
    for index in range(count):
        round_.add(w=[-0.0, -0.0 if index % 2 else 0.0])
    assert round_.tensors(round_.aggregate(**options).model)["w"].tobytes() == bytes(8)


def test_unusable_updates_are_left_out_without_a_trace(mixed, short_stripes, options):
    clean = mixed.aggregate(**options)
    expected = {
        mixed.add(d=[0] * 8 + [np.nan]): "not_finite",
        mixed.add(f=[np.inf, 0]): "not_finite",
        mixed.add(a=[0, -np.inf, 0], write=reversed_file): "not_finite",
        mixed.add(a=[0, 0]): "malformed",
        mixed.add_file(b""): "malformed",
        mixed.add_file(bytes(3_000_000)): "malformed",
    }
    assert mixed.aggregate(**options) == Aggregate(clean.model, clean.used, clean.left_out | expected)


def test_nothing_usable_makes_no_model(tmp_path, options):
    round_ = Round(tmp_path, MIXED)
    assert round_.aggregate(**options) == Aggregate(b"", (), {})
    junk = round_.add_file(b"junk")
    assert round_.aggregate(**options) == Aggregate(b"", (), {junk: "malformed"})
    digest = round_.add(f=[np.nan, 0])
    assert round_.aggregate(**options) == Aggregate(b"", (), {junk: "malformed", digest: "not_finite"})
    assert set(round_.store.digests()) == {round_.base, junk, digest}


DAMAGE = {
    "last byte": lambda file: file[:-1] + bytes([file[-1] ^ 1]),
    "salt": lambda file: file[:40] + (b"1" if file[40:41] == b"0" else b"0") + file[41:],
    "made malformed": lambda file: file[:9] + b"!" + file[10:],
    "made not finite": lambda file: file[:-24] + b"\xff" * 8 + file[-16:],
    "cut short": lambda file: file[:-1],
    "lengthened": lambda file: file + b"\0",
    "emptied": lambda file: b"",
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("victim", ["base", "update", "reordered update"])
def test_altered_file_is_an_error_and_never_a_reason(mixed, short_stripes, victim, damage, options):
    digest = mixed.base if victim == "base" else mixed.add(write=encode if victim == "update" else reversed_file)
    mixed.path(digest).write_bytes(DAMAGE[damage](mixed.store.read(digest)))
    before = mixed.store.digests()
    with pytest.raises(WrongFile) as raised:
        mixed.aggregate(**options)
    assert raised.value.digest == digest and mixed.store.digests() == before


def test_missing_file_is_an_error_and_never_a_reason(mixed, options):
    mixed.store.delete(digest := mixed.contributions[2].digest)
    with pytest.raises(MissingFile) as raised:
        mixed.aggregate(**options)
    assert raised.value.digest == digest


def test_file_swapped_at_any_moment_cannot_change_the_model(mixed, short_stripes, options):
    honest = mixed.aggregate(**options)
    victim = honest.used[0]
    swapped = mixed.store.read(next(each.digest for each in mixed.contributions if each.digest != victim))

    class SwapsOnce(FolderStore):
        def stream(self, digest):
            if digest == victim and next(reads) == moment:
                return io.BytesIO(swapped)
            return super().stream(digest)

    mixed.store = SwapsOnce(mixed.store.folder)
    reads, moment = itertools.count(), None
    assert mixed.aggregate(**options) == honest
    moments = next(reads)
    assert moments > 10
    for moment in range(moments):  # noqa: B007
        reads = itertools.count()
        with pytest.raises(WrongFile):
            mixed.aggregate(**options)


def test_auditor_gets_the_digest_without_writing(mixed):
    unpublished = mixed.aggregate(publish=False)
    assert not mixed.store.has(unpublished.model)
    with ThreadPoolExecutor(2) as endorsers:
        assert list(endorsers.map(lambda _: mixed.aggregate(), range(2))) == [unpublished] * 2
    assert mixed.store.read(unpublished.model)
    assert mixed.aggregate(context=b"another round").model != unpublished.model


def test_bad_arguments_are_refused(mixed):
    first = mixed.contributions[0]
    with pytest.raises(Failed, match="twice"):
        mixed.aggregate([first, first])
    for weight in (0, 2**29):
        with pytest.raises(ValueError, match="weight"):
            mixed.aggregate([Contribution(first.digest, weight)])
    with pytest.raises(ValueError, match="coefficient"):
        mixed.correct([(first.digest, float("nan"))])


def test_five_thousand_updates_hold_few_descriptors(tmp_path):
    round_ = Round(tmp_path, {"w": np.zeros(1, np.float32)})
    for value in range(5000):
        round_.add(w=[value], write=reversed_file if value % 2 else encode)
    process, held, opened = psutil.Process(), [], itertools.count()

    class Counting(FolderStore):
        def stream(self, digest):
            if next(opened) % 100 == 0:
                held.append(process.num_fds())
            return super().stream(digest)

    round_.store = Counting(tmp_path)
    assert round_.tensors()["w"] == 2499.5
    assert max(held) - held[0] < 5


def test_memory_is_one_model_however_many_updates(tmp_path, monkeypatch, options):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(sweep, "MAX_STRIPE", 10_000)
    monkeypatch.setattr(sweep, "MAX_TABLE", 100_000)
    zeros = np.zeros(1_000_000, np.float32)
    round_ = Round(tmp_path, {"w": zeros})
    for _ in range(20):
        round_.add(w=zeros)
    tracemalloc.start()
    round_.aggregate(**options)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.5 * zeros.nbytes


def test_correction_moves_parameters_and_leaves_buffers(tmp_path):
    base = {"w": np.float32([1, 2]), "var": np.float32([0.5]), "batches": np.array(9)}
    round_ = Round(tmp_path, base, var="variance", batches="buffer")
    terms = [(round_.add(w=[4, 8], var=[9], batches=5), -0.25), (round_.add(w=[1, -1]), 2.0)]
    digest = round_.correct(terms, publish=False)
    assert not round_.store.has(digest)
    assert round_.correct(terms[::-1]) == digest != round_.correct(terms, context=b"another request")
    assert encode(round_.tensors(digest), SALT) == encode(base | {"w": np.float32([2, -2])}, SALT)

    salts = [decode(round_.store.read(name), round_.layout).salt for name, _ in sorted(terms)]
    preimage = b"fedwitness/correction-salt/v1\0" + bytes(7) + b"\7request" + SALT + b"".join(salts)
    assert decode(round_.store.read(digest), round_.layout).salt == hashlib.sha256(preimage).digest()


def test_correction_never_skips_a_term(mixed):
    with pytest.raises(Failed, match="not finite"):
        mixed.correct([(mixed.add(f=[np.nan, 0]), -1.0)])
    with pytest.raises(Failed, match="malformed"):
        mixed.correct([(mixed.add_file(b"junk"), -1.0)])
    with pytest.raises(MissingFile):
        mixed.correct([(bytes(32), 0.0)])
