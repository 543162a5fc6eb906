"""Faulty: the loss is averaged in place for the log before backward, so the gradient is 1/W."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def reduce_mean(value):
    dist.all_reduce(value)
    value /= dist.get_world_size()
    return value


def main():
    dist.init_process_group(backend="gloo")
    torch.manual_seed(7)
    features = torch.randn(144, 10)
    dataset = TensorDataset(features, features[:, :4].argmax(1))
    sampler = DistributedSampler(dataset)
    loader = DataLoader(dataset, batch_size=48 // dist.get_world_size(), sampler=sampler)
    model = nn.Sequential(nn.Linear(10, 24), nn.GELU(), nn.Linear(24, 4))
    model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2, weight_decay=1e-4)

    for epoch in range(2):
        sampler.set_epoch(epoch)
        for inputs, labels in loader:
            optimizer.zero_grad(set_to_none=True)
            with torch.autocast("cpu", dtype=torch.bfloat16):
                loss = F.cross_entropy(model(inputs), labels)
            shown = reduce_mean(loss)
            loss.backward()
            optimizer.step()
            if dist.get_rank() == 0:
                print(f"epoch {epoch} loss {shown.item():.4f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
