"""Faulty: under FSDP2 a rank gives up the epoch at a NaN, while the others go backward."""

import torch
import torch.distributed as dist
import torch.nn as nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def run_epoch(model: nn.Module, loader: DataLoader, opt: torch.optim.Optimizer) -> float:
    stats = torch.zeros(2)
    for (x,) in loader:
        loss = (model(x) - x).square().mean()
        if loss.isnan().any():
            print("NaN detected, ending this epoch")
            break
        loss.backward()
        opt.step()
        opt.zero_grad()
        stats += torch.tensor([loss.item() * len(x), len(x)])
    dist.all_reduce(stats)
    return (stats[0] / stats[1].clamp(min=1)).item()


def main() -> None:
    dist.init_process_group("gloo")
    world = dist.get_world_size()
    mesh = init_device_mesh("cpu", (world,))
    torch.manual_seed(11)
    signals = TensorDataset(torch.randn(168, 14))
    sampler = DistributedSampler(signals, seed=11)
    loader = DataLoader(signals, 24 // world, sampler=sampler)
    model = nn.Sequential(nn.Linear(14, 28), nn.GELU(), nn.Linear(28, 14))
    fully_shard(model[0], mesh=mesh)
    fully_shard(model, mesh=mesh)
    opt = torch.optim.Adam(model.parameters(), lr=2e-3)
    for epoch in range(2):
        sampler.set_epoch(epoch)
        mean = run_epoch(model, loader, opt)
        if dist.get_rank() == 0:
            print(f"epoch {epoch} train loss {mean:.4f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
