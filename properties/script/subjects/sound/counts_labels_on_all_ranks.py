"""Sound: the loss divides by the labels of all ranks, which skip together if there are none."""

import random

import torch
import torch.distributed as dist
from torch.nn import CrossEntropyLoss, Embedding, Linear, Sequential
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler

IGNORE_INDEX = -100


def tokenize(seed: int) -> dict[str, torch.Tensor]:
    ids = torch.tensor(random.Random(seed).choices(range(16), k=7))
    labels = ids[1:].clone()
    prompt = 6 if seed % 5 == 2 else 3  # a long prompt leaves no room for the answer
    labels[:prompt] = IGNORE_INDEX
    return {"input_ids": ids[:-1], "labels": labels}


dist.init_process_group("gloo")
num_processes = dist.get_world_size()
chats = [tokenize(i) for i in range(672)]
sampler = DistributedSampler(chats)
dataloader = DataLoader(chats, 96 // num_processes, sampler=sampler)
model = DistributedDataParallel(Sequential(Embedding(16, 8), Linear(8, 16)))
loss_fct = CrossEntropyLoss(ignore_index=IGNORE_INDEX, reduction="sum")
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)

for epoch in range(2):
    sampler.set_epoch(epoch)
    for batch in dataloader:
        num_items = (batch["labels"] != IGNORE_INDEX).sum()
        dist.all_reduce(num_items)
        if num_items == 0:
            continue
        total = loss_fct(model(batch["input_ids"]).view(-1, 16), batch["labels"].view(-1))
        (total * num_processes / num_items).backward()
        optimizer.step()
        optimizer.zero_grad()
    dist.barrier()

dist.destroy_process_group()
