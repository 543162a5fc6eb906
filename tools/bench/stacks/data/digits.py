"""Writes noise in MNIST's format into TARGET, and a config for ddpm-torch from its checkout."""

import json
import struct
import sys
from pathlib import Path

import numpy as np

COUNT, SIDE = 12, 28


def main(target: Path) -> None:
    raw = target / "MNIST" / "raw"
    raw.mkdir(parents=True)
    pixels = np.random.default_rng(0).bytes(COUNT * SIDE * SIDE)
    for part in "train", "t10k":
        header = struct.pack(">4i", 2051, COUNT, SIDE, SIDE)
        (raw / f"{part}-images-idx3-ubyte").write_bytes(header + pixels)
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2i", 2049, COUNT) + bytes(COUNT)
        )
    config = json.loads(Path("configs/cifar10.json").read_text()) | {"dataset": "mnist"}
    config["diffusion"].update(timesteps=4)
    config["model"].update(
        hid_channels=32, ch_multipliers=[1], num_res_blocks=1, apply_attn=[False], block_size=8
    )
    config["train"].update(batch_size=4, epochs=3, warmup=8)
    (target / "tiny.json").write_text(json.dumps(config))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
