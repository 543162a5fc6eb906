"""Makes lines of random words, as .txt, .parquet, or else one JSON object a line."""

import argparse
import json
import random
from pathlib import Path

WORDS = [
    *("a", "the", "cat", "dog", "sees", "likes", "runs", "under", "over", "red"),
    *("blue", "small", "big", "tree", "house", "and", "then", "bird", "fish", "eats"),
]


def sentence(length: int, generator: random.Random) -> str:
    return " ".join(generator.choices(WORDS, k=length))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", type=Path)
    parser.add_argument("--lines", type=int, default=32)
    parser.add_argument("--words", type=int, default=16, help="in each line and column")
    parser.add_argument("--columns", nargs="+", default=["text"])
    parser.add_argument("--labels", type=int, help="add the columns idx and label")
    options = parser.parse_args()
    generator = random.Random(options.target.name)
    records = [
        {column: sentence(options.words, generator) for column in options.columns}
        | ({"idx": number, "label": number % options.labels} if options.labels else {})
        for number in range(options.lines)
    ]
    options.target.parent.mkdir(parents=True, exist_ok=True)
    if options.target.suffix == ".parquet":
        import pandas

        pandas.DataFrame(records).to_parquet(options.target, row_group_size=8)
    elif options.target.suffix == ".txt":
        options.target.write_text("".join(f"{each[options.columns[0]]}\n" for each in records))
    else:
        options.target.write_text("".join(f"{json.dumps(each)}\n" for each in records))


if __name__ == "__main__":
    main()
