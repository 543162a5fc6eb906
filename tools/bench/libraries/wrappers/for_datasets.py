import json
import os
from collections.abc import Iterator
from typing import Any

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")

from datasets import IterableDataset
from datasets.distributed import split_dataset_by_node
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader


def records(files: list[str]) -> Iterator[Any]:
    for path in files:
        with open(path) as lines:
            yield from map(json.loads, lines)


def stream(files: list[str]) -> Any:
    return IterableDataset.from_generator(records, gen_kwargs={"files": files})


def resumable(files: list[str], rank: int, world_size: int, num_workers: int) -> Any:
    own = split_dataset_by_node(stream(files), rank, world_size)
    return StatefulDataLoader(own, batch_size=None, num_workers=num_workers)


def shuffled(files: list[str], rank: int, world_size: int, num_workers: int, seed: int) -> Any:
    """In a loader with no state, since its docs say that a resume loses the shuffle buffer."""
    own = split_dataset_by_node(stream(files).shuffle(seed, buffer_size=8), rank, world_size)
    return DataLoader(own, batch_size=None, num_workers=num_workers)
