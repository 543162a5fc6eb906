"""Sound: every rank prints its own shard's error under its own name, with no reduction."""

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

dist.init_process_group("gloo")
me = dist.get_rank()
torch.manual_seed(4)
x = torch.randn(156, 3)
y = x.prod(1, keepdim=True)
fit, held_out = TensorDataset(x[:96], y[:96]), TensorDataset(x[96:], y[96:])
net = nn.Sequential(nn.Linear(3, 9), nn.Tanh(), nn.Linear(9, 1))
ddp = nn.parallel.DistributedDataParallel(net)
opt = torch.optim.SGD(ddp.parameters(), lr=0.05)

for a, b in DataLoader(fit, 24 // dist.get_world_size(), sampler=DistributedSampler(fit)):
    opt.zero_grad()
    nn.functional.mse_loss(ddp(a), b).backward()
    opt.step()

net.eval()
with torch.no_grad():
    shard = DataLoader(held_out, 7, sampler=DistributedSampler(held_out, shuffle=False))
    errors = torch.cat([net(a) - b for a, b in shard])
print(f"[rank {me}] validation mse {errors.square().mean():.5f} on my {len(errors)} samples")
dist.destroy_process_group()
