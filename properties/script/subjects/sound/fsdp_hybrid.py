"""Sound: FSDP shards the parameters within a node and replicates them across nodes."""

import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard


def main():
    dist.init_process_group("gloo")
    rank, world = dist.get_rank(), dist.get_world_size()
    per_node = int(os.environ["LOCAL_WORLD_SIZE"])
    mesh = init_device_mesh(
        "cpu", (world // per_node, per_node), mesh_dim_names=("replicate", "shard")
    )
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 12), nn.Tanh(), nn.Linear(12, 12))
    fully_shard(model[0], mesh=mesh)
    fully_shard(model, mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)

    torch.manual_seed(1 + rank)
    for _ in range(3):
        x, y = torch.randn(8, 4), torch.randn(8, 12)
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()
        optimizer.step()

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
