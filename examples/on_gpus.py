"""A sound training script for CUDA and NCCL, with mixed precision and a checkpoint."""

import os

import torch
import torch.distributed as dist
from torch.nn.functional import mse_loss
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

gpu = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(gpu)
dist.init_process_group("nccl")

torch.manual_seed(0)
data = TensorDataset(torch.randn(64, 4), torch.randn(64, 1))
sampler = DistributedSampler[int](data)
model = DistributedDataParallel(torch.nn.Linear(4, 1).cuda(), device_ids=[gpu])
optimizer = torch.optim.AdamW(model.parameters())

for epoch in range(2):
    sampler.set_epoch(epoch)
    for x, y in DataLoader(data, batch_size=8, sampler=sampler):
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            predicted = model(x.cuda())
        mse_loss(predicted.float(), y.cuda()).backward()
        optimizer.step()
    if dist.get_rank() == 0:
        torch.save(model.module.state_dict(), "model.pt")
    dist.barrier()

model.module.load_state_dict(torch.load("model.pt", map_location=f"cuda:{gpu}"))
dist.destroy_process_group()
