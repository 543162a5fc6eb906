"""Writes sounds into TARGET for SpeechBrain's template, their manifests, and a smaller config."""

import json
import re
import sys
from pathlib import Path

import sounds

SPEAKERS, SAMPLES = 28, 2560
PARTS = {"train": 28, "valid": 8, "test": 8}
SMALLER = {
    "tdnn_channels": "[4, 4, 4, 4, 4]",
    "emb_dim": "4",
    "n_mels": "8",
    "batch_size": "4",
    "number_of_epochs": "3",
    "num_workers": "0",
    "drop_chunk_length_low": "10",
    "drop_chunk_length_high": "20",
}


def main(target: Path) -> None:
    for seed, (part, count) in enumerate(PARTS.items()):
        sounds.write_sounds(target / part, count + seed, SAMPLES)
        manifest = {
            f"{part}{number}": {
                "wav": f"{target}/{part}/{number}.wav",
                "length": SAMPLES / sounds.RATE,
                "spk_id": str(number % SPEAKERS),
            }
            for number in range(count)
        }
        Path(f"{part}.json").write_text(json.dumps(manifest))
    # Nothing is downloaded if the archive of noises is there.
    sounds.write_sounds(target / "noise", 4, SAMPLES)
    (target / "noise/data.zip").touch()
    config = re.sub(r"(?m)^feats_cache_dir:.*", "", Path("train.yaml").read_text())
    for key, value in SMALLER.items():
        config = re.sub(rf"(?m)^( *{key}:) [\d\[].*", rf"\1 {value}", config)
    Path("tiny.yaml").write_text(config)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
