"""Writes fields of noise into TARGET, and a config for NERSC's tutorial from its checkout."""

import sys
from pathlib import Path

import h5py
import numpy as np
from ruamel.yaml import YAML

CHANNELS, SIDE = 3, 8


def main(target: Path) -> None:
    random = np.random.default_rng(0)
    for part, count in {"train": 12, "valid": 8}.items():
        (target / part).mkdir(parents=True)
        with h5py.File(target / part / "2000.h5", "w") as file:
            file["fields"] = random.standard_normal((count, CHANNELS, SIDE, SIDE), dtype=np.float32)
    np.save(target / "means.npy", np.zeros((1, CHANNELS, 1, 1), np.float32))
    np.save(target / "stds.npy", np.ones((1, CHANNELS, 1, 1), np.float32))
    config = dict(YAML(typ="safe").load(Path("config/ViT.yaml"))["base"]) | {
        "embed_dim": 16,
        "depth": 1,
        "num_heads": 2,
        "patch_size": 4,
        "img_size": [SIDE, SIDE],
        "n_in_channels": CHANNELS,
        "n_out_channels": CHANNELS,
        "global_batch_size": 4,
        "num_iters": 12,
        "expdir": "out",
        "train_data_path": f"{target}/train",
        "valid_data_path": f"{target}/valid",
        "global_means_path": f"{target}/means.npy",
        "global_stds_path": f"{target}/stds.npy",
    }
    YAML().dump({"base": config}, target / "config.yaml")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
