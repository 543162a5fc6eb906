"""The stratified sampler's cases: Ignite's stream of batches, from torch's own generator."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from typing import Any

import torch

from .fixture import Case, Data


def batches(c: Data, rank: int) -> list[list[int]]:
    generator = torch.Generator().manual_seed(c["seed"] + c["epoch"])

    def shuffled(items: Sequence[int]) -> list[int]:
        return [items[i] for i in torch.randperm(len(items), generator=generator).tolist()]

    def endless(shard: Sequence[int]) -> Iterator[int]:
        while True:
            yield from shuffled(shard)

    groups: dict[Any, list[int]] = {}
    for sample, label in enumerate(c["labels"]):
        groups.setdefault(label, []).append(sample)
    shards = [shuffled(g)[rank :: c["world"]][: len(g) // c["world"]] for g in groups.values()]
    streams = [endless(shard) for shard in shards]
    share, leftover = divmod(c["batch_size"], len(shards))
    turns = cycle(range(len(shards)))

    found: list[list[int]] = []
    drawn: Counter[int] = Counter()
    while len(drawn) < sum(map(len, shards)):
        extra = set(islice(turns, leftover))
        batch = [i for g, s in enumerate(streams) for i in islice(s, share + (g in extra))]
        drawn.update(batch)
        if c["strategy"] == "undersample" and found and max(drawn.values()) > 1:
            break
        found.append(shuffled(batch))
    return found


def _ordered(strategy: str) -> Iterator[Case]:
    def case(
        name: str, catches: str, labels: Sequence[Any], batch_size: int, world: int, **more: Any
    ) -> Case:
        data = {"world": world, "labels": list(labels), "batch_size": batch_size}
        data |= {"strategy": strategy, "seed": 0, "epoch": 0, **more}
        made = Case(f"stratified-{strategy}-{name}", catches, {"order": "ignite"}, data)
        made.expected = [{"batches": batches(data, rank)} for rank in range(world)]
        return made

    uneven = [2, 0, 2, 1, 2, 2, 0, 2, 1, 2, 2, 0, 2, 1, 2, 0, 2]
    yield case("rare-group", "A flat shard without the rare group.", [0, 0, 0, 0, 1, 1], 2, 2)
    yield case("strings", "Groups in the order of their hashes.", "abcdefabcdef", 6, 2)
    yield case("tensor", "Labels grouped by identity.", [0, 1, 0, 1], 2, 1, container="tensor")
    yield case("remainder", "Unequal counts, or the same sample always left out.", [0] * 3, 1, 2)
    yield case("uneven", "Groups in sorted order, or an epoch of the wrong length.", uneven, 3, 2)
    yield case("long", "Another shuffle, or one that ignores the epoch.", [0, 1] * 20, 2, 1)
    yield case("seeded", "A seed and an epoch that are not added.", uneven, 6, 3, seed=5, epoch=3)
    yield case(
        "leftover",
        "Leftover slots that stay empty, or that make undersampling repeat.",
        [0, 0, 1, 1],
        3,
        1,
    )
    # Ignite's own oversampled epoch is longer than is needed here, and that is no fault.
    if strategy == "undersample":
        yield case("turns", "Leftover slots that favour one group.", [0, 1, 2] * 8, 4, 1)


def cases() -> Iterator[Case]:
    for strategy in ("oversample", "undersample"):
        yield from _ordered(strategy)
    for name, reason, labels, batch_size, world, rank in (
        ("no-labels", "there are no labels", [], 1, 1, 0),
        ("small-batch", "a batch is too small for the groups", [0, 1], 1, 1, 0),
        ("small-group", "a group is smaller than the world", [0, 0, 1], 2, 2, 0),
        ("high-rank", "the rank is past the world", [0, 0], 1, 2, 2),
    ):
        data = {"world": world, "rank": rank, "labels": labels, "batch_size": batch_size}
        catches = f"Batches where {reason}."
        yield Case(f"stratified-refuses-{name}", catches, {}, data, refused=reason)
