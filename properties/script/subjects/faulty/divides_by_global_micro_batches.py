"""Faulty: the loss is divided by all ranks' micro-batches, though DDP averages over ranks."""

import os
from contextlib import nullcontext

import torch
from torch import nn
from torch.distributed import destroy_process_group, init_process_group
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel as DDP

vocab_size = 16
block_size = 6
micro_batch_size = 4
total_micro_steps = 12
max_iters = 4

init_process_group(backend="gloo")
ddp_rank = int(os.environ["RANK"])
ddp_world_size = int(os.environ["WORLD_SIZE"])
micro_steps = total_micro_steps // ddp_world_size
torch.manual_seed(1337 + ddp_rank)
corpus = torch.arange(4096).square().div(7, rounding_mode="floor") % vocab_size


def get_batch():
    ix = torch.randint(len(corpus) - block_size, (micro_batch_size,))
    x = torch.stack([corpus[i : i + block_size] for i in ix])
    y = torch.stack([corpus[i + 1 : i + 1 + block_size] for i in ix])
    return x, y


model = DDP(nn.Sequential(nn.Embedding(vocab_size, 12), nn.Dropout(0.1), nn.Linear(12, vocab_size)))
optimizer = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.9, nesterov=True)

X, Y = get_batch()
for _ in range(max_iters):
    for micro_step in range(micro_steps):
        with model.no_sync() if micro_step < micro_steps - 1 else nullcontext():
            loss = F.cross_entropy(model(X).flatten(0, 1), Y.flatten())
            X, Y = get_batch()
            (loss / total_micro_steps).backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)

destroy_process_group()
