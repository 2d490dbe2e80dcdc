"""Decodes a site's images or recordings, on several threads."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from fl_core.base.errors import BadInput
from fl_core.terminal.progress import progress
from fl_nodes.data.formats import images, sound
from fl_nodes.data.formats.folders import list_folder
from fl_nodes.data.reader import Reading, SiteData, shown

_AT_A_TIME = 256


def read_folder(folder: Path, reading: Reading) -> SiteData:
    listed, others = list_folder(folder, reading.part, reading.setup.label_pattern)
    if others:
        kinds = shown([f"{count:,} {suffix}" for suffix, count in others.most_common()])
        reading.notes.append(f"passed over files that are neither images nor recordings: {kinds}")
    # A misnamed folder is one fault, not one for each of its files.
    sources = Counter((each.label, each.source) for each in listed)
    classes = {source: reading.named(*source, count) for source, count in sources.items()}
    found = [(each.name, classes[each.label, each.source]) for each in listed]
    labelled = [(name, label) for name, label in found if label is not None]
    return decode(folder, [name for name, _ in labelled], [label for _, label in labelled], reading)


def decode(folder: Path, names: Sequence[str], labels: Sequence[int], reading: Reading) -> SiteData:
    sounds = [name for name in names if Path(name).suffix.lower() in sound.SUFFIXES]
    if 0 < len(sounds) < len(names):
        raise BadInput(f"{folder} holds both images and recordings, such as {sounds[0]}. Keep one kind in it.")
    if sounds:
        sound.require_shape(reading.definition)
    elif names:
        images.require_shape(reading.shape)

    def read(name: str) -> tuple[np.ndarray, bytes] | str:
        path = folder / name
        try:
            if not path.is_file():
                raise ValueError("there is no such file")
            return sound.read_sound(path, reading.definition) if sounds else images.read_image(path, reading.shape)
        except (OSError, ValueError) as error:
            return f"{path} cannot be read: {getattr(error, 'strerror', None) or error}."

    stack = Stack(reading, len(names))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool, progress("reading") as report:
        for start in range(0, len(names), _AT_A_TIME):
            for result in pool.map(read, names[start : start + _AT_A_TIME]):
                if isinstance(result, str):
                    reading.faults.append(result)
                else:
                    stack.add(*result)
            report(start, len(names))
    examples = reading.examples(stack.inputs(), labels, stack.origins)
    return SiteData(examples, "recordings" if sounds else "images", reading.notes, names, folder=folder)


class Stack:
    """Inputs gathered one at a time. They are kept as bytes for as long as every one is 8-bit pixels."""

    def __init__(self, reading: Reading, count: int) -> None:
        self._reading = reading
        self._inputs = reading.allocate(count, np.dtype(np.uint8))
        self.origins: list[bytes] = []

    def add(self, values: np.ndarray, origin: bytes) -> None:
        count = len(self.origins)
        if values.dtype != np.uint8 and self._inputs.dtype == np.uint8:
            wider = self._reading.allocate(len(self._inputs), np.dtype(np.float32))
            np.divide(self._inputs[:count], np.float32(255), out=wider[:count])
            self._inputs = wider
        self._inputs[count] = values if values.dtype == self._inputs.dtype else values / np.float32(255)
        self.origins.append(origin)

    def inputs(self) -> np.ndarray:
        return self._inputs[: len(self.origins)]
