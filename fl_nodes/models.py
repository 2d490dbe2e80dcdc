"""Offers `build`, which makes a built-in model, so that users can load an exported file into it."""

from fl_nodes.ml.models import build

__all__ = ["build"]
