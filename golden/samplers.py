"""The sharded sampler's cases. CPython or torch shuffles, and torch's sampler deals."""

import random
from collections.abc import Iterator
from typing import Any

from torch.utils.data import DistributedSampler

from .fixture import Case, Data

_DEFAULTS = {"shuffle": True, "seed": 0, "epoch": 0, "drop_last": False}


def _torch_indices(c: Data, world: int, rank: int, shuffle: bool, drop_last: bool) -> list[int]:
    dataset: Any = range(c["size"])
    sampler: DistributedSampler[int]
    sampler = DistributedSampler(dataset, world, rank, shuffle, c["seed"], drop_last)
    sampler.set_epoch(c["epoch"])
    return list(sampler)


def indices(c: Data, rank: int, order: str, remainder: str) -> list[int]:
    drop = c["drop_last"] or remainder == "drop"
    if order == "torch" and remainder != "exact":
        return _torch_indices(c, c["world"], rank, c["shuffle"], drop)
    shuffled = _torch_indices(c, 1, 0, c["shuffle"] and order == "torch", False)
    if c["shuffle"] and order == "python":
        random.Random(c["seed"] + c["epoch"]).shuffle(shuffled)
    if remainder == "exact":
        return shuffled[rank :: c["world"]]
    return [shuffled[place] for place in _torch_indices(c, c["world"], rank, False, drop)]


def _ordered(order: str) -> Iterator[Case]:
    def case(
        name: str, catches: str, size: int, world: int, rest: str = "pad", **more: Any
    ) -> Case:
        data = {"world": world, "size": size, **_DEFAULTS, **more}
        contract = {"order": order} if data["drop_last"] else {"order": order, "remainder": rest}
        made = Case(f"sampler-{order}-{name}", catches, contract, data)
        made.expected = [{"indices": indices(data, rank, order, rest)} for rank in range(world)]
        return made

    yield case("long-padding", "Padding that is longer than the data.", 1, 3)
    yield case("remainder", "Unequal counts, or a len() that is not what is yielded.", 3, 2)
    yield case("shared-shuffle", "Ranks that shuffle by their own or the global generator.", 2, 2)
    yield case("resume", "A resumed run that starts the epoch again.", 2, 1)
    yield case("in-order", "Blocks, where every W-th index is due.", 7, 3, shuffle=False)
    yield case("twenty", "Another shuffle.", 20, 1)
    yield case("epoch", "An epoch that is ignored.", 20, 1, epoch=1)
    yield case("seed", "A seed that is ignored.", 20, 1, seed=2)
    yield case("seed-and-epoch", "A seed and an epoch that are not added.", 30, 4, seed=5, epoch=3)
    yield case("negative-seed", "A negative seed taken another way.", 10, 2, seed=-1)
    yield case("wide-seed", "A seed of more than 32 bits taken another way.", 10, 2, seed=2**32)
    yield case("state-refill", "A generator that goes wrong after 624 draws.", 700, 2)
    for epoch in (0, 1, 2):
        catches = "The same tail dropped in every epoch."
        yield case(f"drop-last-{epoch}", catches, 3, 2, epoch=epoch, drop_last=True)
    yield case("drop-nothing", "A step dropped where there is no remainder.", 4, 2, drop_last=True)
    yield case("drop-all", "A sample kept where there are fewer than ranks.", 1, 2, drop_last=True)
    yield case("dropping", "Padding, where the remainder is to be dropped.", 3, 2, "drop")
    yield case("exact", "A shard that is empty or out of range.", 4, 3, "exact")


def cases() -> Iterator[Case]:
    for order in ("python", "torch"):
        yield from _ordered(order)

    # True of every order, and the indices themselves would be larger than all other fixtures.
    data = {"world": 1, "size": 65537, **_DEFAULTS, "epochs": 1}
    distinct = len(set(indices(data, 0, "torch", "pad")))
    catches = "A keyed shuffle that is no permutation past 16 bits."
    for rest in ("pad", "drop", "exact"):  # and not "replacement", under which samples may repeat
        due: list[dict[str, Any] | None] = [{"distinct": distinct}]
        yield Case(f"sampler-permutation-{rest}", catches, {"remainder": rest}, data, expected=due)

    for name, reason, world, rank in (
        ("no-ranks", "the world has no ranks", 0, 0),
        ("high-rank", "the rank is past the world", 2, 2),
        ("negative-rank", "the rank is negative", 2, -1),
    ):
        data = {"world": world, "rank": rank, "size": 4}
        yield Case(f"sampler-refuses-{name}", f"Indices where {reason}.", {}, data, refused=reason)
