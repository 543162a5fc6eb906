"""Sound: batch norm is local, while the loss's cross-correlation is averaged over ranks."""

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP


class MeanOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        x = x.contiguous() / dist.get_world_size()
        dist.all_reduce(x)
        return x

    @staticmethod
    def backward(ctx, grad):
        # Every rank has the same loss, and DDP's average supplies the 1/W.
        return grad


class BarlowTwins(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Linear(10, 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 6, bias=False)
        )
        self.bn = nn.BatchNorm1d(6, affine=False)

    def forward(self, a, b):
        c = MeanOverRanks.apply(self.bn(self.encoder(a)).T @ self.bn(self.encoder(b)) / len(a))
        eye = torch.eye(len(c))
        return ((c - eye).square() * (0.05 + 0.95 * eye)).sum()


def two_views(n):
    x = torch.randn(n, 10)
    return x + 0.3 * torch.randn_like(x), x * (torch.rand_like(x) > 0.2)


dist.init_process_group("gloo")
torch.manual_seed(90 + dist.get_rank())
model = DDP(BarlowTwins())
optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
for _ in range(5):
    optimizer.zero_grad()
    model(*two_views(16)).backward()
    optimizer.step()
dist.destroy_process_group()
