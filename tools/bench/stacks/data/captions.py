"""Makes images of noise with captions, as TARGET/captions.csv, and open_clip's model for them."""

import json
import random
import sys
from pathlib import Path

import numpy as np
from images import write_image
from text import sentence

VISION = {"image_size": 32, "layers": 1, "width": 16, "head_width": 8, "patch_size": 16}
TEXT = {"context_length": 8, "vocab_size": 49408, "width": 4, "heads": 1, "layers": 1}

target = Path(sys.argv[1])
lines = ["filepath\ttitle\n"]
for number in range(16):
    write_image(path := target / f"{number}.png", 32, 32, np.random.default_rng(number))
    lines.append(f"{path}\t{sentence(5, random.Random(number))}\n")
(target / "captions.csv").write_text("".join(lines))
model = {"embed_dim": 16, "vision_cfg": VISION, "text_cfg": TEXT}
(target / "open_clip_config.json").write_text(json.dumps({"model_cfg": model}))
