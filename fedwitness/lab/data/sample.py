"""Locates the sample of Fashion-MNIST that ships with the package. Its credit and licence are in the folder."""

from pathlib import Path

FOLDER = Path(__file__).parent / "fashion_mnist"
INPUT_SHAPE = (1, 28, 28)
CLASSES = ("t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot")
