"""Sound: gathered predictions are put back in order and trimmed of the sampler's padding."""

import json

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def blobs(n, seed):
    rng = torch.Generator().manual_seed(seed)
    labels = torch.randint(4, (n,), generator=rng)
    return TensorDataset(torch.randn(n, 6, generator=rng) + 2 * F.one_hot(labels, 6), labels)


def collect(local, size):
    parts = [torch.empty_like(local) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, local)
    return torch.stack(parts, dim=1).flatten(0, 1)[:size]


def evaluate(model, dataset):
    model.eval()
    sampler = DistributedSampler(dataset, shuffle=False)
    logits, labels = [], []
    with torch.no_grad():
        for x, y in DataLoader(dataset, batch_size=8, sampler=sampler):
            logits.append(model(x))
            labels.append(y)
    size = len(dataset)
    logits, labels = collect(torch.cat(logits), size), collect(torch.cat(labels), size)
    return {
        "eval_loss": F.cross_entropy(logits, labels).item(),
        "eval_accuracy": (logits.argmax(-1) == labels).float().mean().item(),
    }


def main():
    dist.init_process_group("gloo")
    model = DistributedDataParallel(nn.Sequential(nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 4)))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.03)
    train = blobs(144, seed=1)
    for x, y in DataLoader(train, 36 // dist.get_world_size(), sampler=DistributedSampler(train)):
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
        optimizer.zero_grad()
    metrics = evaluate(model, blobs(61, seed=2))
    if dist.get_rank() == 0:
        print(json.dumps(metrics))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
