import io
import wave

import numpy as np

WINDOW = 256


def spectrum(batch):
    """The mean loudness of 129 frequencies in each recording, which is 16-bit mono."""
    spectra = [_loudness(_samples(file)) for file in batch["spectrum"].to_pylist()]
    return np.reshape(spectra, (len(batch), WINDOW // 2 + 1))  # a batch can have no rows


def _samples(file):
    with wave.open(io.BytesIO(file)) as sound:
        return np.frombuffer(sound.readframes(sound.getnframes()), "<i2") / 2**15


def _loudness(samples):
    windows = samples[: len(samples) // WINDOW * WINDOW].reshape(-1, WINDOW)
    return np.log1p(np.abs(np.fft.rfft(windows)).mean(axis=0))
