"""Sound: validation is sharded, and its totals are summed before rank 0 reports them."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def make_loader(n, batch_size, shuffle):
    x = torch.randn(n, 8)
    data = TensorDataset(x, x[:, :3].argmax(1))
    return DataLoader(data, batch_size, sampler=DistributedSampler(data, shuffle=shuffle))


@torch.no_grad()
def validate(model, loader):
    model.eval()
    totals = torch.zeros(3)
    for x, y in loader:
        logits = model(x)
        totals[0] += F.cross_entropy(logits, y, reduction="sum")
        totals[1] += (logits.argmax(1) == y).sum()
        totals[2] += len(y)
    dist.all_reduce(totals)
    return (totals[:2] / totals[2]).tolist()


def main():
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    train_loader = make_loader(72, 24 // dist.get_world_size(), shuffle=True)
    val_loader = make_loader(96, 8, shuffle=False)
    model = DDP(nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 3)))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for epoch in range(2):
        train_loader.sampler.set_epoch(epoch)
        model.train()
        for x, y in train_loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
        val_loss, val_acc = validate(model, val_loader)
        if dist.get_rank() == 0:
            print(f"Epoch {epoch}: val_loss={val_loss:.4f} val_acc={val_acc:.2%}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
