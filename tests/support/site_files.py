"""Small data files in the layouts that sites really have."""

import wave

import numpy as np
from PIL import Image

from chaincode.federation_yaml import Settings
from fl_core.messages.generated.node_pb2 import Setup
from fl_nodes import data


def write_image(path, seed, size=(10, 8)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (*size, 3), np.uint8)).save(path)


def write_images(folder, *names):
    for seed, name in enumerate(names):
        write_image(folder / name, seed)


def write_tone(path, hertz, *, rate=8000, seconds=0.5, gain=0.5, channels=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    time = np.arange(round(rate * seconds)) / rate
    samples = gain * np.sin(2 * np.pi * hertz * time) * np.hanning(len(time))
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, 2, rate, 0, "NONE", ""))
        file.writeframes((32767 * samples).astype("<i2").repeat(channels).tobytes())


def read(path, settings, part="train", **setup):
    return data.read(Settings(**settings).definition(), Setup(data=str(path), **setup), part)


def labelled(records):
    return dict(zip(records.names, records.examples.labels.tolist(), strict=True))
