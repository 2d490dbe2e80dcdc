"""One recording as a model's input: mel-frequency cepstral coefficients, [coefficients, frames].

Every step depends on that recording and the federation's definition alone, so all sites agree without sharing
a statistic, whatever their microphones' rate and gain.
"""

from functools import lru_cache
from pathlib import Path

import numpy as np

from fl_core.base.errors import BadInput
from fl_core.messages.generated.records_pb2 import Definition
from fl_nodes.data.examples import fingerprint

SUFFIXES = frozenset({".wav", ".flac"})
MAX_SECONDS = 600
_BANDS = 40
_WINDOW_SECONDS = 0.025
_RANGE_DECIBELS = 60
_STREAMED = 0x7FFF_F000  # a recorder that cannot go back to its header leaves a length of this or more


def require_shape(definition: Definition) -> None:
    shape = list(definition.input_shape)
    if len(shape) < 2 or shape[:-2] not in ([], [1]):
        raise BadInput(
            f"The data is sound, but the federation's input_shape is {shape}, where sound needs "
            "[coefficients, frames] or [1, coefficients, frames]. Check that it is the right data."
        )


def read_sound(path: Path, definition: Definition) -> tuple[np.ndarray, bytes]:
    """Returns a recording's input and fingerprint. Raises ValueError or OSError with the reason."""
    import soundfile

    with path.open("rb") as file:
        header = file.read(8)
        # libsndfile reads what there is of a file that was cut short, and says nothing.
        if header[:4] == b"RIFF" and path.stat().st_size < int.from_bytes(header[4:], "little") < _STREAMED:
            raise ValueError("it is cut short; copy it again")
        file.seek(0)
        try:
            with soundfile.SoundFile(file) as sound:
                rate = sound.samplerate
                if sound.frames > MAX_SECONDS * rate:
                    raise ValueError(f"it is longer than {MAX_SECONDS} seconds; cut it into clips")
                samples = sound.read(dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise ValueError(f"it is empty, damaged or no recording ({error.error_string})") from None
    if not len(samples) or not np.isfinite(samples).all():
        raise ValueError("it holds no samples, or some that are not numbers")
    clip = _clip(samples.mean(axis=1, dtype=np.float64), max(1, round(definition.clip_seconds * rate)))
    clip = _resampled(clip, round(definition.clip_seconds * definition.sample_rate))
    coefficients, frames = definition.input_shape[-2:]
    features = mfcc(clip, definition.sample_rate, coefficients, frames)
    return features.reshape(definition.input_shape), fingerprint(samples.tobytes())


def mfcc(clip: np.ndarray, rate: int, coefficients: int, frames: int) -> np.ndarray:
    """Returns a clip's MFCCs: half-overlapping Hann windows, log mel energies from -1 to 1, and a DCT-II."""
    window = max(round(_WINDOW_SECONDS * rate), 2 * len(clip) // frames)
    starts = ((np.arange(frames) + 0.5) * len(clip) / frames).astype(int)
    pieces = np.pad(clip, (window // 2, window))[starts[:, None] + np.arange(window)] * np.hanning(window)
    bands = max(_BANDS, coefficients)
    energies = _mel_filters(rate, window, bands) @ (np.abs(np.fft.rfft(pieces)) ** 2).T
    relative = np.maximum(energies / (energies.max() or 1), 10 ** (-_RANGE_DECIBELS / 10))
    levels = 1 + 20 * np.log10(relative) / _RANGE_DECIBELS
    cosines = np.cos(np.pi / bands * np.outer(np.arange(coefficients), np.arange(bands) + 0.5)) * np.sqrt(2 / bands)
    cosines[0] /= np.sqrt(2)
    return (cosines @ levels).astype(np.float32)


def _clip(samples: np.ndarray, length: int) -> np.ndarray:
    """Fits a recording to `length`: a short one is centred in silence, and of a long one the loudest part is kept."""
    if len(samples) <= length:
        before = (length - len(samples)) // 2
        return np.pad(samples, (before, length - len(samples) - before))
    energy = np.concatenate([[0], np.cumsum(samples**2)])
    start = int(np.argmax(energy[length:] - energy[:-length]))
    return samples[start : start + length]


def _resampled(clip: np.ndarray, length: int) -> np.ndarray:
    return clip if len(clip) == length else np.fft.irfft(np.fft.rfft(clip), length)


@lru_cache(maxsize=4)
def _mel_filters(rate: int, window: int, bands: int) -> np.ndarray:
    """Returns triangular filters spaced evenly in mel = 2595 log10(1 + hertz / 700), up to half the rate."""
    edges = 700 * np.expm1(np.linspace(0, np.log1p(rate / 2 / 700), bands + 2))
    hertz = np.fft.rfftfreq(window, 1 / rate)
    return np.stack([np.interp(hertz, edges[band : band + 3], [0, 1, 0]) for band in range(bands)])
