"""A U-Net that finds white matter in slices of the MNI152 brain template. Run it to write the sites' files."""

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import fedwitness


def block(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(4, outputs), nn.ReLU())


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([block(1, 8), block(8, 16), block(16, 32)])
        self.up = nn.ModuleList([block(48, 16), block(24, 8)])
        self.head = nn.Conv2d(8, 1, 1)

    def forward(self, scans):
        levels = []
        for layer in self.down:
            levels.append(layer(functional.max_pool2d(levels[-1], 2) if levels else scans))
        features = levels.pop()
        for layer in self.up:
            features = layer(torch.cat([functional.interpolate(features, scale_factor=2), levels.pop()], dim=1))
        return self.head(features)


class Slices:
    def __init__(self, folder, augment):
        self.files, self.augment = sorted(folder.glob("*.npy")), augment

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        both = torch.from_numpy(np.load(self.files[index]))
        return (both.flip(1) if self.augment and torch.rand(1) < 0.5 else both).chunk(2)


class WhiteMatter(fedwitness.Task):
    def model(self):
        return UNet()

    def dataset(self, path, part):
        return Slices(path / part, augment=part == "train") if (path / part).exists() else None

    def subjects(self, dataset):
        return [file.stem.split("-")[0] for file in dataset.files]

    def loss(self, model, batch):
        return functional.binary_cross_entropy_with_logits(model(batch[0]), batch[1])

    def optimiser(self, model, round):
        return torch.optim.Adam(model.parameters(), round.config["rate"] * 0.9 ** (round.position - 1))

    def evaluate(self, model, batches):
        found, true = map(torch.cat, zip(*((model(scans) > 0, masks) for scans, masks in batches), strict=True))
        return {"dice": 2 * (found * true).sum() / (found.sum() + true.sum())}


if __name__ == "__main__":
    from nilearn import datasets

    scan, white = datasets.load_mni152_template(1).get_fdata(), datasets.load_mni152_wm_template(1).get_fdata() > 0.5
    volume = np.stack([scan, white]).astype(np.float32)[:, 18:178:5, :, 10:170:5]
    for depth in range(40, 200):  # four neighbouring slices stand in for one patient
        slab, sites = depth // 4, ["pooled", "site1", "site2", "site3"]
        for name in sites if slab % 4 == 0 else ["pooled", sites[slab % 4]]:
            folder = Path("data", name, "train" if slab % 4 else "validation")
            folder.mkdir(parents=True, exist_ok=True)
            np.save(folder / f"slab{slab}-{depth}.npy", volume[:, :, depth])
