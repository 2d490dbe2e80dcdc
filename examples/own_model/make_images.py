"""Writes two sites' folders of PNG files, from the Fashion-MNIST sample that ships with fedwitness."""

from pathlib import Path

from PIL import Image

from fedwitness.lab.data import sample
from fl_nodes.data.formats.idx import read_idx

for part, each in (("train", 60), ("test", 30)):
    images, labels = read_idx(sample.FOLDER, part)
    for name in ("trouser", "sneaker", "bag"):
        for number, image in enumerate(images[labels == sample.CLASSES.index(name)][: 2 * each]):
            folder = Path("images", ("north", "south")[number // each], part, name)
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{number:03}.png")
