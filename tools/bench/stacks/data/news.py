"""Writes headlines, clicks on them and vectors of words into TARGET, in the formats of MIND."""

import random
import sys
from pathlib import Path

from text import WORDS, sentence

ARTICLES, READERS, WIDTH = 20, 24, 8


def main(target: Path) -> None:
    generator = random.Random(0)
    target.mkdir(parents=True)
    with (target / "news.tsv").open("w") as file:
        for n in range(ARTICLES):
            print(f"N{n}", n % 2, n % 4, sentence(6, generator), *"----", sep="\t", file=file)
    with (target / "behaviors.tsv").open("w") as file:
        for n in range(READERS):
            clicked, *others = (f"N{each}" for each in generator.sample(range(ARTICLES), 8))
            shown = " ".join([f"{clicked}-1", *(f"{each}-0" for each in others[:4])])
            print(n, f"U{n}", "-", " ".join(others[4:]), shown, sep="\t", file=file)
    with (target / "vectors.txt").open("w") as file:
        for word in WORDS:
            print(word, *(generator.gauss(0, 1) for _ in range(WIDTH)), file=file)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
