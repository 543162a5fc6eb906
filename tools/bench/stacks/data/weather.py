"""Writes fields of noise and a config for FourCastNet into TARGET, from its checkout."""

import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
from ruamel.yaml import YAML

CHANNELS = 2


def main(target: Path) -> None:
    random = np.random.default_rng(0)
    for part, count in {"train": 12, "valid": 4}.items():
        (target / part).mkdir(parents=True)
        with h5py.File(target / part / "year.h5", "w") as file:
            file["fields"] = random.standard_normal((count, CHANNELS, 721, 8), dtype=np.float32)
    np.save(target / "means.npy", np.zeros((1, CHANNELS, 1, 1), np.float32))
    np.save(target / "stds.npy", np.ones((1, CHANNELS, 1, 1), np.float32))
    config = dict(YAML().load(Path("config/AFNO.yaml"))["afno_backbone"]) | {
        "lr": 5e-4,
        "batch_size": 4,
        "max_epochs": 4,
        "num_data_workers": 0,
        "num_blocks": 2,
        "in_channels": list(range(CHANNELS)),
        "out_channels": list(range(CHANNELS)),
        "log_to_wandb": False,
        "optimizer_type": "Adam",
        "exp_dir": "out",
        "train_data_path": f"{target}/train",
        "valid_data_path": f"{target}/valid",
        "global_means_path": f"{target}/means.npy",
        "global_stds_path": f"{target}/stds.npy",
    }
    YAML().dump({"tiny": config}, target / "config.yaml")
    # The script logs its commit, and raises outside a repository.
    author = ["-c", "user.name=nobody", "-c", "user.email=nobody@example.invalid"]
    subprocess.run(["git", "init", "--quiet"], check=True)
    subprocess.run(["git", *author, "commit", "--allow-empty", "--message=Empty"], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
