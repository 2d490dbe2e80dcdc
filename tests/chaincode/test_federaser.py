"""FedEraser's arithmetic, without a ledger."""

import numpy as np
import pytest
from support.aggregating import MIXED, Round

from chaincode.aggregation.calibrate import Pair, calibrate
from chaincode.aggregation.engine.sweep import MALFORMED, NOT_FINITE
from fl_core.store.api import MissingFile, WrongFile


def calibrated(round_, pairs, **options):
    return calibrate(round_.store, round_.layout, round_.base, pairs, context=b"round", **options)


def test_parameters_are_stretched_and_buffers_are_averaged_as_they_came(tmp_path):
    round_ = Round(
        tmp_path, {"w": np.float32([1, 1]), "v": np.float32([1]), "n": np.array(4)}, v="variance", n="buffer"
    )
    pairs = [
        Pair(round_.add(w=[0.3, 0.4], v=[-9], n=2), 3, round_.add(w=[0, -10], v=[50], n=70)),
        Pair(round_.add(w=[-50, 0], v=[1], n=6), 1, round_.add(w=[2, 0], v=[50], n=70)),
    ]
    model = round_.tensors(calibrated(round_, pairs).model)
    np.testing.assert_allclose(model["w"], [1 + (3 * 6 - 2) / 4, 1 + 3 * 8 / 4], rtol=1e-5)
    assert (model["v"], model["n"]) == (0, 7)


def test_a_calibrated_update_is_clipped(tmp_path):
    round_ = Round(tmp_path, {"w": np.float32([0, 0])})
    pair = Pair(round_.add(w=[0.03, 0.04]), 1, round_.add(w=[100, 0]))
    np.testing.assert_allclose(round_.tensors(calibrated(round_, [pair], clip_norm=5).model)["w"], [3, 4], rtol=1e-5)


def test_every_type_gives_the_same_bytes_in_any_order_and_on_any_machine(tmp_path):
    round_ = Round(tmp_path, MIXED)
    pairs = [Pair(round_.add(), weight, round_.add(), 30.0) for weight in (1, 7, 300)]
    made = calibrated(round_, pairs, clip_norm=25.0, publish=False)
    assert made == calibrated(round_, pairs[::-1], clip_norm=25.0)
    assert made.model.hex() == "feacee8c260a800210c99b6a29c88997d63977b7a09b30e42de4dbde861cbff6"


def test_a_bad_update_is_left_out_but_a_bad_store_decides_nothing(tmp_path):
    round_ = Round(tmp_path, {"w": np.float64([0, 0])})
    stored, malformed, huge = round_.add(), round_.add_file(b"no tensors"), round_.add(w=[1e300, 1])
    pairs = [Pair(malformed, 1, stored), Pair(huge, 1, stored)]
    made = calibrated(round_, pairs)
    assert (made.model, made.left_out) == (b"", {malformed: MALFORMED, huge: NOT_FINITE})
    round_.path(stored).write_bytes(b"another file")
    with pytest.raises(WrongFile):
        calibrated(round_, pairs)
    round_.path(stored).unlink()
    with pytest.raises(MissingFile):
        calibrated(round_, pairs)
