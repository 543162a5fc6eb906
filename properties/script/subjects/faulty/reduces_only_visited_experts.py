"""Faulty: only gradients that exist are reduced, and a batch of one domain visits one expert."""

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


class DomainExperts(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Linear(5, 8)
        self.experts = nn.ModuleList(nn.Linear(8, 2) for _ in range(2))

    def forward(self, x: torch.Tensor, domain: torch.Tensor) -> torch.Tensor:
        hidden = self.stem(x).tanh()
        out = hidden.new_zeros(len(x), 2)
        for d in domain.unique().tolist():
            out[domain == d] = self.experts[d](hidden[domain == d])
        return out


dist.init_process_group("gloo")
world = dist.get_world_size()
torch.manual_seed(33)
mixture = TensorDataset(torch.randn(1792, 5), torch.arange(1792) % 2, torch.randn(1792, 2))
sampler = DistributedSampler(mixture)
loader = DataLoader(mixture, batch_size=256 // world, sampler=sampler, drop_last=True)
moe = DomainExperts()
optimizer = torch.optim.SGD(moe.parameters(), lr=0.1)

for epoch in range(2):
    sampler.set_epoch(epoch)
    for x, domain, y in loader:
        optimizer.zero_grad()
        nn.functional.mse_loss(moe(x, domain), y).backward()
        for p in moe.parameters():
            if p.grad is not None:
                dist.all_reduce(p.grad)
                p.grad /= world
        optimizer.step()
    dist.barrier()

dist.destroy_process_group()
