"""Writes random pairs of a user and an item into the file TARGET, in RecBole's format."""

import random
import sys
from pathlib import Path

USERS, ITEMS, EACH = 12, 40, 10


def main(target: Path) -> None:
    random.seed(0)
    pairs = [(user, item) for user in range(USERS) for item in random.sample(range(ITEMS), EACH)]
    target.parent.mkdir(parents=True)
    lines = ["user_id:token\titem_id:token", *(f"{user}\t{item}" for user, item in pairs)]
    target.write_text("\n".join(lines) + "\n")
    # The ranks race to make these, and the loser would raise before anything is trained.
    for folder in ("log/BPR", "log_tensorboard", "saved"):
        Path(folder).mkdir(parents=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
