"""Sound: the loss divides by the mean count of valid pixels on all ranks, and never by zero."""

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def load_frames(count: int) -> TensorDataset:
    g = torch.Generator().manual_seed(14)
    rgb = torch.rand(count, 3, 3, 3, generator=g)
    valid = (torch.rand(count, 1, 3, 3, generator=g) > 0.2).float()
    valid[::6] = 0  # the lidar dropped these frames
    return TensorDataset(rgb, rgb.mean(1, keepdim=True) * 4, valid)


def main() -> None:
    dist.init_process_group("gloo")
    world = dist.get_world_size()
    frames = load_frames(672)
    sampler = DistributedSampler(frames)
    loader = DataLoader(frames, 96 // world, sampler=sampler)
    net = nn.Sequential(nn.Conv2d(3, 4, 1), nn.ELU(), nn.Conv2d(4, 1, 3, padding=1))
    net = nn.parallel.DistributedDataParallel(net)
    optimizer = torch.optim.Adam(net.parameters(), lr=1e-2)
    for epoch in range(2):
        sampler.set_epoch(epoch)
        for rgb, depth, valid in loader:
            pixels = valid.sum()
            dist.all_reduce(pixels)
            loss = ((net(rgb) - depth).square() * valid).sum() / (pixels.clamp(min=1) / world)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
