"""Writes sounds into TARGET, and from WaveGlow's config one to start with and one to resume."""

import json
import sys
from pathlib import Path

from sounds import RATE, write_sounds


def main(target: Path) -> None:
    write_sounds(target, 12, 1024)
    listing = target / "files.txt"
    listing.write_text("".join(f"{path}\n" for path in sorted(target.glob("*.wav"))))
    config = json.loads(Path("config.json").read_text())
    training, model = config["train_config"], config["waveglow_config"]
    training.update(fp16_run=False, epochs=4, iters_per_checkpoint=4, batch_size=2)
    model.update(n_mel_channels=4, n_flows=2)
    model["WN_config"].update(n_layers=1, n_channels=4)
    config["data_config"].update(
        training_files=str(listing), segment_length=512, sampling_rate=RATE
    )
    (target / "start.json").write_text(json.dumps(config))
    training.update(checkpoint_path="checkpoints/waveglow_4")
    (target / "resume.json").write_text(json.dumps(config))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
