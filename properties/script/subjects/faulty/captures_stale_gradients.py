"""Faulty: the CUDA graph reduces gradients that its own backward no longer writes."""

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
gradients = []


def step():
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    gradients[:] = gradients or [parameter.grad for parameter in model.parameters()]
    for gradient in gradients:
        dist.all_reduce(gradient, dist.ReduceOp.AVG)
    optimizer.step()


with torch.cuda.stream(torch.cuda.Stream()):
    step()
batch.zero_()
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    step()
for _ in range(4):
    batch.copy_(torch.randn(8, 4))
    graph.replay()  # reported

dist.destroy_process_group()
