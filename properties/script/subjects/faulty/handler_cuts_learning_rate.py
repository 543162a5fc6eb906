"""Faulty: SIGUSR1 lowers the learning rate at once, so ranks take a step at different rates."""

import signal
from functools import partial

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP


def anneal(optimizer: torch.optim.Optimizer, *_: object) -> None:
    for group in optimizer.param_groups:
        group["lr"] *= 0.1
    print("annealing on request")


dist.init_process_group("gloo")
value_net = DDP(nn.Sequential(nn.Linear(9, 18), nn.ReLU(), nn.Linear(18, 1), nn.Tanh()))
optimizer = torch.optim.SGD(value_net.parameters(), lr=0.05, momentum=0.9)
signal.signal(signal.SIGUSR1, partial(anneal, optimizer))
torch.manual_seed(31 * dist.get_rank() + 1)

for _ in range(12):
    optimizer.zero_grad()
    for _ in range(2):
        boards = torch.randint(-1, 2, (8, 9)).float()
        outcome = boards.mean(1, keepdim=True)
        (nn.functional.mse_loss(value_net(boards), outcome) / 2).backward()
    optimizer.step()

dist.destroy_process_group()
