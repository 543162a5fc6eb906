"""Faulty: the squared norms of FSDP2's shards are averaged, not summed, so clipping is too lax."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard


class Block(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.norm = nn.LayerNorm(dim)
        self.up = nn.Linear(dim, 2 * dim)
        self.down = nn.Linear(2 * dim, dim)

    def forward(self, x):
        return x + self.down(F.silu(self.up(self.norm(x))))


@torch.no_grad()
def clip(parameters, limit):
    shards = [p.grad.to_local() for p in parameters]
    squared = sum(shard.square().sum() for shard in shards)
    dist.all_reduce(squared)
    squared /= dist.get_world_size()
    factor = (limit / (squared.sqrt() + 1e-6)).clamp(max=1.0)
    for shard in shards:
        shard.mul_(factor)


def main():
    dist.init_process_group("gloo")
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    torch.manual_seed(11)
    model = nn.Sequential(Block(12), Block(12))
    for block in model:
        fully_shard(block, mesh=mesh)
    fully_shard(model, mesh=mesh)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

    torch.manual_seed(1000 + dist.get_rank())
    for _ in range(5):
        x = torch.randn(6, 5, 12)
        F.mse_loss(model(x), 3 * x.flip(-1)).backward()
        clip(model.parameters(), 0.5)
        optimizer.step()
        optimizer.zero_grad()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
