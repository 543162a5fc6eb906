"""Faulty: the reduction meant for a head outside DDP also sums DDP's gradients again."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn


class Trainer:
    def __init__(self):
        torch.manual_seed(21)
        body = nn.Sequential(nn.Linear(9, 16), nn.SiLU(), nn.Dropout(0.2))
        self.body = nn.parallel.DistributedDataParallel(body)
        self.head = nn.Linear(16, 3)
        self.params = [*self.body.parameters(), *self.head.parameters()]
        self.optimizer = torch.optim.SGD(self.params, lr=0.1, momentum=0.9)
        self.scaler = torch.amp.GradScaler("cpu", init_scale=256.0)
        torch.manual_seed(500 + dist.get_rank())

    def sync(self):
        for p in self.head.parameters():
            p.grad /= dist.get_world_size()
        for p in self.params:
            dist.all_reduce(p.grad)

    def step(self, x, y):
        lam = torch.distributions.Beta(0.8, 0.8).sample().item()
        partner = torch.randperm(len(x))
        logits = self.head(self.body(lam * x + (1 - lam) * x[partner]))
        loss = lam * F.cross_entropy(logits, y) + (1 - lam) * F.cross_entropy(logits, y[partner])
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        self.sync()
        self.scaler.step(self.optimizer)
        self.scaler.update()


def sample(n):
    y = torch.randint(3, (n,))
    return torch.randn(n, 9) + F.one_hot(y, 9), y


if __name__ == "__main__":
    dist.init_process_group("gloo")
    trainer = Trainer()
    for _ in range(6):
        trainer.step(*sample(12))
    dist.destroy_process_group()
