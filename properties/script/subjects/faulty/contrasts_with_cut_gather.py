"""Faulty: all_gather cuts the gradient that other ranks' losses send to this rank's features."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel


class TwoTowers(nn.Module):
    def __init__(self):
        super().__init__()
        self.image = nn.Linear(10, 6)
        self.text = nn.Linear(8, 6)

    def forward(self, image, text):
        return F.normalize(self.image(image), dim=-1), F.normalize(self.text(text), dim=-1)


def gather(features):
    parts = [torch.empty_like(features) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, features.detach())
    parts[dist.get_rank()] = features
    return torch.cat(parts)


def clip_loss(image, text, temperature=0.2):
    labels = torch.arange(len(image)) + dist.get_rank() * len(image)
    per_image = image @ gather(text).T / temperature
    per_text = text @ gather(image).T / temperature
    return (F.cross_entropy(per_image, labels) + F.cross_entropy(per_text, labels)) / 2


def main():
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    images = torch.randn(120, 10)
    pairs = torch.utils.data.TensorDataset(images, images[:, :8] + 0.3 * torch.randn(120, 8))
    sampler = torch.utils.data.DistributedSampler(pairs)
    loader = torch.utils.data.DataLoader(pairs, 24 // dist.get_world_size(), sampler=sampler)
    model = DistributedDataParallel(TwoTowers())
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    for image, text in loader:
        optimizer.zero_grad()
        clip_loss(*model(image, text)).backward()
        optimizer.step()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
