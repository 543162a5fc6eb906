"""Sound: the others wait on the store for the learning rate that rank 0 picks."""

import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP


def main():
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    torch.manual_seed(rank)
    model = DDP(nn.Linear(4, 1))

    store = dist.distributed_c10d._get_default_store()
    if rank == 0:
        time.sleep(0.2)  # stands for a search
        store.set("learning_rate", "0.05")
    store.wait(["learning_rate"])
    optimizer = torch.optim.SGD(model.parameters(), lr=float(store.get("learning_rate")))

    for _ in range(3):
        x, y = torch.randn(8, 4), torch.randn(8, 1)
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()
        optimizer.step()

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
