"""Sound: a CUDA graph holds the forward and the backward, and the reduction comes after it."""

import os

import torch
import torch.distributed as dist
from torch import nn

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
torch.manual_seed(0)
model = nn.Linear(4, 1).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
torch.manual_seed(1 + dist.get_rank())
batch = torch.randn(8, 4, device="cuda")

with torch.cuda.stream(torch.cuda.Stream()):
    model(batch).square().mean().backward()
optimizer.zero_grad()
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    model(batch).square().mean().backward()

for _ in range(4):
    batch.copy_(torch.randn(8, 4))
    graph.replay()
    for parameter in model.parameters():
        dist.all_reduce(parameter.grad, dist.ReduceOp.AVG)
    optimizer.step()

dist.destroy_process_group()
