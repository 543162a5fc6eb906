"""Writes images of noise with random masks into TARGET, and the lists that UniMatch reads."""

import sys
from pathlib import Path

import numpy as np
from images import write_image
from PIL import Image

CLASSES, SIDE = 3, 12


def main(target: Path) -> None:
    generator = np.random.default_rng(0)
    for listing, count in {target / "train.txt": 12, Path("splits/pascal/val.txt"): 4}.items():
        names = [f"{listing.stem}{number}" for number in range(count)]
        for name in names:
            write_image(target / f"{name}.png", SIDE, SIDE, generator)
            mask = generator.integers(CLASSES, size=(SIDE, SIDE), dtype=np.uint8)
            Image.fromarray(mask).save(target / f"{name}_mask.png")
        listing.parent.mkdir(parents=True, exist_ok=True)
        listing.write_text("".join(f"{name}.png {name}_mask.png\n" for name in names))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
