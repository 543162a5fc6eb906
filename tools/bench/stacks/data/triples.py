"""Writes a random knowledge graph into TARGET, as the files of an inductive split."""

import itertools
import random
import sys
from pathlib import Path

ENTITIES, RELATIONS = 12, 2


def main(target: Path) -> None:
    random.seed(0)
    target.mkdir(parents=True)
    for part, count in {"train": 24, "valid": 8, "train_ind": 24, "test_ind": 8}.items():
        pairs = random.sample(list(itertools.permutations(range(ENTITIES), 2)), count)
        lines = [f"e{a}\tr{n % RELATIONS}\te{b}\n" for n, (a, b) in enumerate(pairs)]
        (target / f"{part}.txt").write_text("".join(lines))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
