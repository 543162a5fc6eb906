"""Warns: the loss is divided by W on top of DDP's average, under ZeRO's AdamW with no clipping."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def train(world_size):
    torch.manual_seed(19)
    waves = torch.randn(96, 2, 8)
    dataset = TensorDataset(waves, waves.mean(2).argmax(1))
    loader = DataLoader(dataset, 24 // world_size, sampler=DistributedSampler(dataset))
    model = DDP(nn.Sequential(nn.Conv1d(2, 4, 3), nn.GELU(), nn.Flatten(), nn.Linear(24, 2)))
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.AdamW, lr=3e-3)
    for wave, label in loader:
        loss = F.cross_entropy(model(wave), label) / world_size
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()


if __name__ == "__main__":
    dist.init_process_group("gloo")
    train(dist.get_world_size())
    dist.destroy_process_group()
