"""Faulty: 3 samples are dealt out by hand, so on 2 ranks one has a batch more."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, Subset, TensorDataset


def main():
    dist.init_process_group("gloo")
    rank, world = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    dataset = TensorDataset(torch.randn(3, 4), torch.randn(3, 1))
    loader = DataLoader(Subset(dataset, range(rank, len(dataset), world)), batch_size=1)
    model = DDP(nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    for x, y in loader:  # reported
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()  # reported
        optimizer.step()

    dist.barrier()  # reported

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
