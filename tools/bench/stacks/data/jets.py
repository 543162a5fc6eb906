"""Writes jets of random massless particles into TARGET, in LorentzNet's format."""

import sys
from pathlib import Path

import h5py
import numpy as np

PARTICLES = 3


def main(target: Path) -> None:
    random = np.random.default_rng(0)
    target.mkdir(parents=True)
    for part, count in {"train": 24, "valid": 8, "test": 8}.items():
        momenta = random.standard_normal((count, PARTICLES, 3))
        energies = np.linalg.norm(momenta, axis=-1, keepdims=True)
        with h5py.File(target / f"{part}.h5", "w") as file:
            file["Pmu"] = np.concatenate([energies, momenta], -1)
            file["Nobj"] = np.full(count, PARTICLES)
            file["label"] = np.ones((count, PARTICLES))
            file["is_signal"] = np.arange(count) % 2


if __name__ == "__main__":
    main(Path(sys.argv[1]))
