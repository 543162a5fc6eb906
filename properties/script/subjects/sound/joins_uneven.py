"""Sound: rank 0 has a batch more, and DDP's join stands in for the others."""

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
    dataset = TensorDataset(torch.randn(13, 4), torch.randn(13, 1))
    loader = DataLoader(Subset(dataset, range(rank, len(dataset), world)), batch_size=1)
    model = DDP(nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    with model.join():
        for x, y in loader:
            optimizer.zero_grad()
            F.mse_loss(model(x), y).backward()
            optimizer.step()

    dist.barrier()

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
