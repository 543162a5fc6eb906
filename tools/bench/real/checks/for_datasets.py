import json
from collections.abc import Iterator
from typing import Any

from datasets import Dataset, IterableDataset
from datasets.distributed import split_dataset_by_node
from torch.utils.data import DataLoader


def records(files: list[str]) -> Iterator[Any]:
    for path in files:
        with open(path) as lines:
            yield from map(json.loads, lines)


def stream(files: list[str]) -> Any:
    return IterableDataset.from_generator(records, gen_kwargs={"files": files})


def from_table(size: int, rank: int, world_size: int, num_workers: int) -> Any:
    whole = Dataset.from_dict({"id": range(size)}).to_iterable_dataset()
    own = split_dataset_by_node(whole, rank, world_size)
    return DataLoader(own, batch_size=None, num_workers=num_workers)


def split(files: list[str], rank: int, world_size: int) -> Any:
    return split_dataset_by_node(stream(files), rank, world_size)


def shuffled(files: list[str], rank: int, world_size: int, seed: int, num_workers: int) -> Any:
    """In a loader with no state, since the docs say that a resume loses the shuffle buffer."""
    own = split_dataset_by_node(stream(files).shuffle(seed, buffer_size=8), rank, world_size)
    return DataLoader(own, None, num_workers=num_workers, persistent_workers=num_workers > 0)
