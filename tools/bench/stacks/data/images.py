"""Makes images of noise, as TARGET/SPLIT/CLASS/N.png."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image


def write_image(path: Path, height: int, width: int, generator: np.random.Generator) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(generator.integers(256, size=(height, width, 3), dtype=np.uint8)).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", type=Path)
    parser.add_argument("--classes", type=int, default=8)
    parser.add_argument("--train", type=int, default=2, help="images of each class")
    parser.add_argument("--val", type=int, default=1, help="images of each class")
    parser.add_argument("--size", type=int, default=40)
    options = parser.parse_args()
    generator = np.random.default_rng(0)
    for split, count in ("train", options.train), ("val", options.val):
        for label in range(options.classes):
            for number in range(count):
                path = options.target / split / f"c{label}" / f"{number}.png"
                write_image(path, options.size, options.size, generator)


if __name__ == "__main__":
    main()
