"""Sound: batches come through a prefetching thread, and clipping follows the reduction."""

import queue
import threading

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def prefetch(loader, depth=2):
    ready = queue.Queue(depth)

    def fill():
        for batch in loader:
            ready.put(batch)
        ready.put(None)

    threading.Thread(target=fill, daemon=True).start()
    while (batch := ready.get()) is not None:
        yield batch


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(3, 8, batch_first=True)
        self.out = nn.Linear(8, 3)

    def forward(self, x):
        return self.out(self.rnn(x)[0][:, -1])


dist.init_process_group("gloo")
world = dist.get_world_size()
torch.manual_seed(5)
series = torch.randn(144, 7, 3)
data = TensorDataset(series, series.sum(1).argmax(1))
loader = DataLoader(data, batch_size=24 // world, sampler=DistributedSampler(data, seed=5))
model = Tagger()
optimizer = torch.optim.SGD(model.parameters(), lr=0.5)

for x, y in prefetch(loader):
    model.zero_grad()
    F.cross_entropy(model(x), y).backward()
    for p in model.parameters():
        dist.all_reduce(p.grad)
        p.grad /= world
    nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    optimizer.step()

dist.destroy_process_group()
