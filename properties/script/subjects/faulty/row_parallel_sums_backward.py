"""Faulty: a row-parallel layer sums again in backward, so shards get W times the gradient."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn


class ReduceFromShards(torch.autograd.Function):
    @staticmethod
    def forward(ctx, partial):
        total = partial.clone()
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx, grad):
        grad = grad.contiguous().clone()
        dist.all_reduce(grad)
        return grad


class ParallelMLP(nn.Module):
    def __init__(self, dim, hidden, tp_rank, tp_size):
        super().__init__()
        w1 = torch.randn(hidden, dim) / dim**0.5
        w2 = torch.randn(dim, hidden) / hidden**0.5
        self.w1 = nn.Parameter(w1.chunk(tp_size, dim=0)[tp_rank].clone())
        self.w2 = nn.Parameter(w2.chunk(tp_size, dim=1)[tp_rank].clone())

    def forward(self, x):
        return ReduceFromShards.apply(F.linear(F.gelu(F.linear(x, self.w1)), self.w2))


def main():
    dist.init_process_group("gloo")
    # One tensor-parallel group: its ranks cut up the same weights and see the same batch.
    torch.manual_seed(2024)
    mlp = ParallelMLP(8, 24, dist.get_rank(), dist.get_world_size())
    model = nn.Sequential(mlp, nn.Linear(8, 3))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(5):
        x = torch.randn(16, 8)
        loss = F.cross_entropy(model(x), x[:, :3].argmax(-1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
