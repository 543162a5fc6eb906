"""Writes noisy tones as WAV files, each beside a made-up spectrogram: TARGET COUNT SAMPLES."""

import sys
import wave
from pathlib import Path

import numpy as np

RATE, BANDS, HOP = 16000, 8, 256


def write_sounds(target: Path, count: int, samples: int) -> None:
    random = np.random.default_rng(count)
    target.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        tone = np.sin(np.arange(samples) * random.uniform(0.05, 0.5))
        signal = 8000 * tone + random.normal(0, 1000, samples)
        with wave.open(str(target / f"{number}.wav"), "wb") as file:
            file.setparams((1, 2, RATE, samples, "NONE", ""))
            file.writeframes(signal.astype("<i2").tobytes())


def add_spectrograms(target: Path, samples: int) -> None:
    random = np.random.default_rng(0)
    for path in sorted(target.glob("*.wav")):
        np.save(f"{path}.spec.npy", random.random((BANDS, samples // HOP), dtype=np.float32))


if __name__ == "__main__":
    write_sounds(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
    add_spectrograms(Path(sys.argv[1]), int(sys.argv[3]))
