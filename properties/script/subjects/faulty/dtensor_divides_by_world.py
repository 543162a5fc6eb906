"""Faulty: gradients summed over the data-parallel group are divided by the whole world's size."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


class FeedForward(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Linear(6, 24, bias=False)
        self.up = nn.Linear(6, 24, bias=False)
        self.down = nn.Linear(24, 6, bias=False)

    def forward(self, x):
        return self.down(nn.functional.silu(self.gate(x)) * self.up(x))


dist.init_process_group("gloo")
world_size = dist.get_world_size()
tp_size = 2 if world_size % 2 == 0 else world_size
dp_size = world_size // tp_size
mesh = init_device_mesh("cpu", (dp_size, tp_size), mesh_dim_names=("dp", "tp"))

torch.manual_seed(0)
plan = {"gate": ColwiseParallel(), "up": ColwiseParallel(), "down": RowwiseParallel()}
model = parallelize_module(FeedForward(), mesh["tp"], plan)
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)

inputs = torch.randn(60, 6)
dataset = TensorDataset(inputs, inputs * inputs.roll(1, 1))
sampler = DistributedSampler(dataset, num_replicas=dp_size, rank=mesh["dp"].get_local_rank())

for x, y in DataLoader(dataset, batch_size=12 // dp_size, sampler=sampler):
    optimizer.zero_grad()
    nn.functional.mse_loss(model(x), y).backward()
    with torch.no_grad():
        for parameter in model.parameters():
            shard = parameter.grad.to_local()
            dist.all_reduce(shard, group=mesh["dp"].get_group())
            shard /= world_size
    optimizer.step()

dist.destroy_process_group()
