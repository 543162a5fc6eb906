"""Divides the loss by the world size, though DDP averages the gradients already."""

import torch
import torch.distributed as dist
from torch import nn


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.lm_head = nn.Embedding(16, 8), nn.Linear(8, 16)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.lm_head(self.embedding(tokens))
        return logits


dist.init_process_group("gloo")
model = nn.parallel.DistributedDataParallel(Model())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(5):
    tokens = torch.randint(16, (8,))
    loss = nn.functional.cross_entropy(model(tokens), (tokens + 1) % 16)
    optimizer.zero_grad()
    torch.autograd.backward(loss / dist.get_world_size())
    optimizer.step()
dist.destroy_process_group()
