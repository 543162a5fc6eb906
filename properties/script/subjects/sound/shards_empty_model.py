"""Sound: a model with no memory is sharded, and only then gets random weights on the GPUs."""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
torch.manual_seed(0)
with torch.device("meta"):
    model = fully_shard(nn.Linear(4, 12, bias=False))
model.to_empty(device="cuda")
nn.init.trunc_normal_(model.weight, a=-1, b=1)
rows = model.weight.full_tensor()
assert rows.is_cuda and len(rows.unique(dim=0)) == len(rows), "two shards drew the same numbers"

optimizer = torch.optim.AdamW(model.parameters())
torch.manual_seed(1 + dist.get_rank())
for _ in range(3):
    optimizer.zero_grad()
    model(torch.randn(8, 4, device="cuda")).square().mean().backward()
    optimizer.step()

dist.destroy_process_group()
