"""Faulty: validation has shares with no padding, and yet reduces after every batch."""

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset, DistributedSampler, TensorDataset


@torch.no_grad()
def validate(net: nn.Module, held_out: Dataset, batch_size: int) -> float:
    share = range(dist.get_rank(), len(held_out), dist.get_world_size())
    hits = seen = 0
    for x, y in DataLoader(held_out, batch_size, sampler=share):
        counts = torch.tensor([(net(x).argmax(1) == y).sum().item(), len(y)])
        dist.all_reduce(counts)
        hits, seen = hits + counts[0].item(), seen + counts[1].item()
    return hits / max(seen, 1)


def blobs(n: int, seed: int) -> Dataset:
    x = torch.randn(n, 5, generator=torch.Generator().manual_seed(seed))
    return TensorDataset(x, x[:, :3].argmax(1))


if __name__ == "__main__":
    dist.init_process_group("gloo")
    per_rank = 24 // dist.get_world_size()
    train_set, val_set = blobs(168, 0), blobs(168, 1)
    sampler = DistributedSampler(train_set)
    ddp = nn.parallel.DistributedDataParallel(nn.Linear(5, 3))
    optimizer = torch.optim.SGD(ddp.parameters(), lr=0.3)
    for epoch in range(2):
        sampler.set_epoch(epoch)
        for x, y in DataLoader(train_set, per_rank, sampler=sampler):
            optimizer.zero_grad()
            nn.functional.cross_entropy(ddp(x), y).backward()
            optimizer.step()
        top1 = validate(ddp.module, val_set, per_rank)
        if dist.get_rank() == 0:
            print(f"epoch {epoch} val accuracy {top1:.4f}")
    dist.destroy_process_group()
