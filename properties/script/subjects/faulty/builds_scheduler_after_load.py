"""Faulty: the scheduler is made after the load, so the warm-up and the decay begin again."""

from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

EPOCHS = 4
CKPT = Path("checkpoint.pth")


def main() -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(42)
    features = torch.randn(72, 6)
    dataset = TensorDataset(features, features[:, :3].argmax(1))
    sampler = DistributedSampler(dataset)
    loader = DataLoader(dataset, batch_size=4, sampler=sampler, drop_last=True)
    model = nn.parallel.DistributedDataParallel(
        nn.Sequential(nn.Linear(6, 16), nn.GELU(), nn.Linear(16, 3))
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)

    start_epoch = 0
    if CKPT.is_file():
        checkpoint = torch.load(CKPT, map_location="cpu")
        model.module.load_state_dict(checkpoint["model"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        start_epoch = checkpoint["epoch"] + 1
    total = EPOCHS * len(loader)
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda s: min((s + 1) / 4, 1 - s / total)
    )

    for epoch in range(start_epoch, EPOCHS):
        sampler.set_epoch(epoch)
        for inputs, targets in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs), targets).backward()
            optimizer.step()
            scheduler.step()
        if dist.get_rank() == 0:
            torch.save(
                {
                    "model": model.module.state_dict(),
                    "optimizer": optimizer.state_dict(),
                    "epoch": epoch,
                },
                CKPT.with_suffix(".tmp"),
            )
            CKPT.with_suffix(".tmp").replace(CKPT)
        dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
