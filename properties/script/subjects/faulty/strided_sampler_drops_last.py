"""Faulty: strided shares are not evened out, so drop_last can leave a rank a batch short."""

from collections.abc import Iterator

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset, Sampler, TensorDataset


class StridedSampler(Sampler):
    def __init__(self, source: Dataset) -> None:
        self.source = source
        self.epoch = 0

    def __iter__(self) -> Iterator[int]:
        order = torch.randperm(
            len(self.source), generator=torch.Generator().manual_seed(self.epoch)
        )
        return iter(order[dist.get_rank() :: dist.get_world_size()].tolist())


def main() -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    faces = TensorDataset(torch.randn(168, 8), torch.randint(6, (168,)))
    sampler = StridedSampler(faces)
    loader = DataLoader(faces, 24 // dist.get_world_size(), sampler=sampler, drop_last=True)
    model = nn.Sequential(
        nn.Linear(8, 12, bias=False), nn.BatchNorm1d(12), nn.PReLU(), nn.Linear(12, 6)
    )
    model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for epoch in range(2):
        sampler.epoch = epoch
        for face, identity in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(face), identity).backward()
            optimizer.step()
        dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
