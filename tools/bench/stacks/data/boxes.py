"""Makes images of noise with boxes, in COCO's layout.

They are flat, so that they stay small in a script that scales the longer side up to a limit.
"""

import json
import sys
from pathlib import Path

import numpy as np
from images import write_image

HEIGHT, WIDTH = 8, 320

target, generator = Path(sys.argv[1]), np.random.default_rng(0)
(target / "annotations").mkdir(parents=True)
for split, count in ("train2017", 4), ("val2017", 2):
    for number in range(count):
        write_image(target / split / f"{number}.png", HEIGHT, WIDTH, generator)
    size = {"height": HEIGHT, "width": WIDTH}
    box = {"bbox": [2, 1, 300, 6], "area": 1800, "iscrowd": 0}
    index = {
        "info": {},
        "images": [{"id": n, "file_name": f"{n}.png"} | size for n in range(count)],
        "categories": [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}],
        "annotations": [
            {"id": n + 1, "image_id": n, "category_id": 1 + n % 2} | box for n in range(count)
        ],
    }
    (target / "annotations" / f"instances_{split}.json").write_text(json.dumps(index))
