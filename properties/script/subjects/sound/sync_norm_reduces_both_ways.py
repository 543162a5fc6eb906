"""Sound: a hand-written synchronized batch norm reduces in forward and in backward."""

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


class AllReduce(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        x = x.clone()
        dist.all_reduce(x)
        return x

    @staticmethod
    def backward(ctx, grad):
        return AllReduce.apply(grad.contiguous())


class SyncNorm(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, x):
        moments = torch.stack([x.mean(0), x.square().mean(0)])
        moments = AllReduce.apply(moments)
        mean, square = moments / dist.get_world_size()
        return (x - mean) * torch.rsqrt(square - mean**2 + 1e-5) * self.weight + self.bias


class Prefetcher:
    def __init__(self, loader):
        self.source = iter(loader)
        self.ahead = next(self.source, None)

    def next(self):
        batch, self.ahead = self.ahead, next(self.source, None)
        return batch


def main():
    dist.init_process_group("gloo")
    torch.manual_seed(13)
    table = torch.randn(120, 5) + 1
    rows = TensorDataset(table, table.norm(dim=1, keepdim=True))
    loader = DataLoader(rows, 24 // dist.get_world_size(), sampler=DistributedSampler(rows))
    net = DDP(nn.Sequential(nn.Linear(5, 12, False), SyncNorm(12), nn.ReLU(), nn.Linear(12, 1)))
    sgd = torch.optim.SGD(net.parameters(), lr=0.05)

    prefetcher = Prefetcher(loader)
    while (batch := prefetcher.next()) is not None:
        sgd.zero_grad()
        nn.functional.smooth_l1_loss(net(batch[0]), batch[1]).backward()
        sgd.step()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
