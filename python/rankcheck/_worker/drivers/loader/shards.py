"""The samples in shards, as lists and as files."""

from __future__ import annotations

import fcntl
import hashlib
import itertools
import os


def lists(sizes: list[int]) -> list[list[int]]:
    ids = itertools.count()
    return [list(itertools.islice(ids, size)) for size in sizes]


def files(sizes: list[int], scratch: str) -> list[str]:
    """All ranks get the same paths, and other shards never get those, so a cache may go by them."""
    folder = os.path.join(
        scratch, "shards-" + hashlib.sha256(repr(sizes).encode()).hexdigest()[:16]
    )
    paths = [os.path.join(folder, f"shard-{number:06}.jsonl") for number in range(len(sizes))]
    with open(os.path.join(scratch, "shards.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.path.exists(folder):
            os.makedirs(f"{folder}.part", exist_ok=True)
            for path, ids in zip(paths, lists(sizes), strict=True):
                with open(os.path.join(f"{folder}.part", os.path.basename(path)), "w") as file:
                    file.writelines(f'{{"id": {each}}}\n' for each in ids)
            os.rename(f"{folder}.part", folder)
    return paths
