"""Makes files of random 16-bit tokens: an array if the name ends in .npy, and else bare."""

import argparse
from pathlib import Path

import numpy as np


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", type=Path, nargs="+")
    parser.add_argument("--count", type=int, default=2048)
    parser.add_argument("--vocabulary", type=int, default=256)
    parser.add_argument("--magic", type=int, help="begin with llm.c's header, with this number")
    options = parser.parse_args()
    generator = np.random.default_rng(0)
    header = np.zeros(256 if options.magic else 0, np.int32)
    if options.magic:
        header[:3] = options.magic, 1, options.count
    for target in options.targets:
        tokens = generator.integers(options.vocabulary, size=options.count, dtype=np.uint16)
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.suffix == ".npy":
            np.save(target, tokens)
        else:
            target.write_bytes(header.tobytes() + tokens.tobytes())


if __name__ == "__main__":
    main()
