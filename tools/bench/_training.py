"""The script that `rankcheck bench scripts` runs: a DDP model, trained for some epochs."""

import argparse
import json
import statistics
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

BATCH, STEPS_AT_TWO_RANKS = 8, 10


def resident_mib(pid: str) -> float:
    status = Path("/proc", pid, "status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--notes", type=Path, help="a folder for rank 0's measurements")
    options = parser.parse_args()
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    width, size = options.width, 2 * BATCH * STEPS_AT_TWO_RANKS
    data = TensorDataset(torch.randn(size, width), torch.randn(size, width))
    sampler: DistributedSampler[int] = DistributedSampler(data)
    loader = DataLoader(data, batch_size=BATCH, sampler=sampler)
    layers = (nn.Sequential(nn.Linear(width, width), nn.Tanh()) for _ in range(6))
    model = DistributedDataParallel(nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    seconds, memory = [], []
    takes_notes = options.notes and dist.get_rank() == 0
    for epoch in range(options.epochs):
        sampler.set_epoch(epoch)
        start = time.perf_counter()
        for inputs, targets in loader:
            optimizer.zero_grad()
            nn.functional.mse_loss(model(inputs), targets).backward()
            optimizer.step()
        seconds.append((time.perf_counter() - start) / len(loader))
        if takes_notes and epoch + 1 in (options.epochs // 10, options.epochs):
            memory.append([resident_mib("self"), resident_mib((options.notes / "pid").read_text())])
    if takes_notes:
        measured = {"step": statistics.median(seconds[1:]), "memory": memory}
        (options.notes / "measured.json").write_text(json.dumps(measured))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
