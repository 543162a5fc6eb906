"""Sound: a watchdog thread ends the process with an error if no step finishes for an hour."""

import os
import sys
import threading
import time

import torch
import torch.distributed as dist
from torch import nn


class Watchdog(threading.Thread):
    def __init__(self, patience: float) -> None:
        super().__init__(daemon=True)
        self.patience = patience
        self.fed = time.monotonic()
        self.done = threading.Event()

    def run(self) -> None:
        while not self.done.wait(0.05):
            if time.monotonic() - self.fed > self.patience:
                print("watchdog: no progress, aborting", file=sys.stderr, flush=True)
                os._exit(3)


dist.init_process_group("gloo")
dog = Watchdog(patience=3600)
dog.start()
encoder = nn.Sequential(
    nn.Linear(5, 10, bias=False), nn.BatchNorm1d(10), nn.Tanh(), nn.Linear(10, 2)
)
encoder = nn.parallel.DistributedDataParallel(encoder)
optimizer = torch.optim.SGD(encoder.parameters(), lr=0.05, momentum=0.9, nesterov=True)
torch.manual_seed(77 + dist.get_rank())
try:
    for _ in range(20):
        points = torch.randn(16, 5)
        loss = nn.functional.cross_entropy(encoder(points), (points[:, 0] > 0).long())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        dog.fed = time.monotonic()
finally:
    dog.done.set()
dist.destroy_process_group()
