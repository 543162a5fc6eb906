"""A stream that is dealt to the ranks, and that each of a rank's workers reads in full."""

from collections.abc import Iterator

from torch.utils.data import IterableDataset


class Stream(IterableDataset[int]):
    def __init__(self, shards: list[list[int]], rank: int, world_size: int) -> None:
        self.shards = shards[rank::world_size]

    def __iter__(self) -> Iterator[int]:
        for shard in self.shards:
            yield from shard
