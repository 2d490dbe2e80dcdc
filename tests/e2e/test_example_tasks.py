"""The U-Net example, on made-up slices. The other two examples need libraries that the project does not."""

from pathlib import Path

import numpy as np

import fedwitness
from chaincode.federation_yaml import load

EXAMPLE = Path(__file__).parents[2] / "examples" / "unet"


def test_the_unet_learns_a_mask(tmp_path):
    for part in ("train", "validation"):
        (tmp_path / part).mkdir()
        for number, scan in enumerate(np.random.default_rng(0).random((12, 8, 8), dtype=np.float32)):
            np.save(tmp_path / part / f"slab{number}-0.npy", np.stack([scan, scan > 0.5]))
    settings = load(EXAMPLE / "federation.yaml").model_copy(update={"rounds": 6})
    result = fedwitness.simulate(tmp_path / "run", config=settings, data=tmp_path, sites=3)
    assert result.validation_by_round[6]["dice"] > 0.7
