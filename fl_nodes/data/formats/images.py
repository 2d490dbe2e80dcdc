"""One image as a model's input: turned upright, given the federation's channels, and stretched to its size."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from fl_core.base.errors import BadInput
from fl_nodes.data.examples import fingerprint

SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".pgm", ".ppm"})
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF", "PPM")


def require_shape(shape: Sequence[int]) -> None:
    if len(shape) != 2 and (len(shape) != 3 or shape[0] not in (1, 3)):
        raise BadInput(
            f"The data is images, but the federation's input_shape is {list(shape)}, "
            "where images need [1 or 3, height, width]. Check that it is the right data."
        )


def read_image(path: Path, shape: Sequence[int]) -> tuple[np.ndarray, bytes]:
    """Returns an image file's input and fingerprint. Raises ValueError or OSError with the reason."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":  # a phone's JPEG with a preview
                raise ValueError("it holds several images; save the one that is meant as a file of its own")
            return as_input(ImageOps.exif_transpose(image), shape)
    except UnidentifiedImageError:
        raise ValueError("it is empty, damaged or no image") from None
    except (Image.DecompressionBombError, SyntaxError, EOFError, TypeError) as error:  # as Pillow's parsers raise
        raise ValueError(str(error)) from None


def as_input(image: Image.Image, shape: Sequence[int]) -> tuple[np.ndarray, bytes]:
    """Returns an image's input (uint8, or floats in [0, 1] if it is deeper) and a fingerprint of its pixels."""
    channels, height, width = (1, *shape)[-3:]
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255
        values = np.asarray(image, np.float32) / (1 if image.mode == "F" else 65535)
        if not 0 <= values.min() <= values.max() <= 1:
            raise ValueError("its values are neither 16-bit nor floats from 0 to 1; save it as a PNG")
        image = Image.fromarray(values)
    else:
        image = (image.convert("RGBA") if image.mode == "P" else image).convert("RGB" if channels == 3 else "L")
    pixels = np.atleast_3d(np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))).transpose(2, 0, 1)
    return np.broadcast_to(pixels, (channels, height, width)).reshape(shape), fingerprint(image.tobytes())
