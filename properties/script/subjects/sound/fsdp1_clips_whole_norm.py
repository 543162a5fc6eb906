"""Sound: FSDP1's own clip_grad_norm_ clips by the norm of all shards."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.utils.data import DataLoader, Dataset, DistributedSampler

MAX_NORM = 0.25


class Curves(Dataset):
    def __init__(self, n):
        self.x = torch.randn(n, 12, generator=torch.Generator().manual_seed(3))

    def __len__(self):
        return len(self.x)

    def __getitem__(self, i):
        return {"signal": self.x[i], "target": self.x[i].cumsum(0)}


def train():
    torch.manual_seed(3)
    net = nn.Sequential(nn.Linear(12, 24), nn.ReLU(), nn.Linear(24, 12))
    model = FSDP(net, device_id=torch.device("cpu"), use_orig_params=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.8)
    data = Curves(120)
    loader = DataLoader(data, 24 // dist.get_world_size(), sampler=DistributedSampler(data))
    criterion = nn.MSELoss()
    for batch in loader:
        criterion(model(batch["signal"]), batch["target"]).backward()
        model.clip_grad_norm_(MAX_NORM)
        optimizer.step()
        optimizer.zero_grad()


if __name__ == "__main__":
    dist.init_process_group("gloo")
    train()
    dist.destroy_process_group()
