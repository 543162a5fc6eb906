"""The script that `rankcheck bench scripts` runs: a DDP model, trained for some epochs."""

import argparse
import ctypes
import json
import os
import statistics
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

BATCH, STEPS_AT_TWO_RANKS, LOOKS = 8, 10, 5000


def resident_mib(pid: str) -> float:
    status = Path("/proc", pid, "status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) / 1024


def use_working_folder() -> None:
    torch.save(torch.ones(1), "last.pt")
    if "train.bin" in os.listdir():
        with open("train.bin", "rb") as data:
            data.read(1 << 20)


def read_all(folder: str) -> None:
    for name in os.listdir(folder):
        with open(os.path.join(folder, name), "rb") as sample:
            sample.read()


def microseconds_for_a_look() -> float:
    access, path = ctypes.CDLL(None).access, os.fsencode(__file__)
    start = time.perf_counter()
    for _ in range(LOOKS):
        access(path, os.R_OK)
    return (time.perf_counter() - start) / LOOKS * 1e6


@torch.no_grad()
def evaluate(model: nn.Module, loader: DataLoader[tuple[torch.Tensor, ...]]) -> None:
    model.eval()
    total = torch.stack([nn.functional.mse_loss(model(x), y) for x, y in loader]).mean()
    dist.all_reduce(total)
    if dist.get_rank() == 0:
        print(f"loss {total / dist.get_world_size():.4f}")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--layers", type=int, default=6)
    parser.add_argument("--read", help="a folder, whose files every rank first reads")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--notes", type=Path, help="a folder for rank 0's measurements")
    parser.add_argument("--files", action="store_true", help="rank 0 then saves, lists and reads")
    parser.add_argument("--looks", action="store_true", help="it then times looks at a file")
    parser.add_argument("--evaluates", action="store_true", help="after the last epoch")
    options = parser.parse_args()
    dist.init_process_group("gloo")
    if options.read:
        read_all(options.read)
    torch.manual_seed(0)
    width, size = options.width, 2 * BATCH * STEPS_AT_TWO_RANKS
    data = TensorDataset(torch.randn(size, width), torch.randn(size, width))
    sampler: DistributedSampler[int] = DistributedSampler(data)
    loader = DataLoader(data, batch_size=BATCH, sampler=sampler)
    layers = (nn.Sequential(nn.Linear(width, width), nn.Tanh()) for _ in range(options.layers))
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
    if options.evaluates:
        evaluate(model, loader)
    if takes_notes:
        measured = {"step": statistics.median(seconds[1:]), "memory": memory}
        measured["look"] = options.looks and microseconds_for_a_look()
        if options.files:
            use_working_folder()
        (options.notes / "measured.json").write_text(json.dumps(measured))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
