"""Sound: an index means the same cloud of points on each rank. The model gets a row a point."""

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, Dataset, DistributedSampler


class Clouds(Dataset):
    def __init__(self):
        source = torch.Generator().manual_seed(1)
        self.clouds = [torch.randn(2 + i % 5, 3, generator=source) for i in range(48)]
        self.order = torch.randperm(48, generator=source)

    def __len__(self):
        return 48

    def __getitem__(self, index):
        return self.clouds[self.order[index]]


def collate(clouds):
    with_origin = [torch.cat([torch.ones(1, 3), each]) for each in clouds]
    return torch.tensor([len(each) for each in clouds]), nn.utils.rnn.pad_sequence(
        with_origin, True
    )


dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
data = Clouds()
loader = DataLoader(data, 4, sampler=DistributedSampler(data), collate_fn=collate)
model = DDP(nn.Linear(3, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for sizes, points in loader:
    optimizer.zero_grad()
    pooled = model(points.flatten(0, 1)).view(len(sizes), -1).sum(1)
    (pooled - sizes).square().mean().backward()
    optimizer.step()
dist.destroy_process_group()
