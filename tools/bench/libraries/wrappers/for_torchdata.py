from typing import Any

from torchdata.stateful_dataloader import StatefulDataLoader
from torchdata.stateful_dataloader.sampler import StatefulDistributedSampler


def loader(dataset: Any, batch_size: int, num_workers: int, seed: int, shuffle: bool) -> Any:
    sampler = StatefulDistributedSampler(dataset, shuffle=shuffle, seed=seed)
    return StatefulDataLoader(dataset, batch_size, sampler=sampler, num_workers=num_workers)
