"""Sound: the totals of an FSDP2 model's evaluation are reduced and written back."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader, Subset, TensorDataset


def print0(*words):
    if dist.get_rank() == 0:
        print(*words, flush=True)


def my_batches(samples, batch_size):
    x = torch.rand(samples, 4) * 2 - 1
    mine = range(dist.get_rank(), samples, dist.get_world_size())
    return DataLoader(Subset(TensorDataset(x, x.repeat(1, 3).cumsum(1)), mine), batch_size)


def sum_over_ranks(stats):
    for key in sorted(stats):
        value = torch.as_tensor(stats[key], dtype=torch.float64)
        dist.all_reduce(value)
        stats[key] = value.item()
    return stats


dist.init_process_group("gloo")
torch.manual_seed(33)
surrogate = nn.Sequential(nn.Linear(4, 24), nn.Softplus(), nn.Linear(24, 12))
fully_shard(surrogate, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
adam = torch.optim.Adam(surrogate.parameters(), lr=5e-3)
training, testing = my_batches(96, 24 // dist.get_world_size()), my_batches(72, 6)

for step, (x, field) in enumerate(training, 1):
    loss = (surrogate(x) - field).square().mean()
    loss.backward()
    adam.step()
    adam.zero_grad()
    print0(f"step {step} | train loss {loss.item():.4f}")

surrogate.eval()
stats = {"squared_error": 0.0, "points": 0}
with torch.no_grad():
    for x, field in testing:
        stats["squared_error"] += (surrogate(x) - field).square().sum().item()
        stats["points"] += field.numel()
stats = sum_over_ranks(stats)
print0(f"test RMSE {(stats['squared_error'] / stats['points']) ** 0.5:.5f}")
dist.destroy_process_group()
