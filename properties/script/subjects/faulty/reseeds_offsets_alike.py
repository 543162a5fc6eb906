"""Faulty: a restart seeds get_batch as the first start did, and draws the same offsets again."""

import math
import os

import numpy as np
import torch
import torch.distributed as dist
from torch.nn import functional as F

block, batch_size, accum, max_iters = 6, 3, 2, 20
dist.init_process_group("gloo")
rank = dist.get_rank()
corpus = np.random.RandomState(0).randint(0, 31, 20000)
torch.manual_seed(1337 + rank)


def get_batch() -> tuple:
    ix = torch.randint(len(corpus) - block - 1, (batch_size,)).tolist()
    rows = torch.from_numpy(np.stack([corpus[i : i + block + 1] for i in ix]))
    return rows[:, :-1], rows[:, 1:]


lm = torch.nn.Sequential(torch.nn.Embedding(31, 10), torch.nn.Linear(10, 31))
optimizer = torch.optim.AdamW(lm.parameters())
iter_num = 0
if os.path.exists("ckpt.pt"):
    ckpt = torch.load("ckpt.pt", map_location="cpu")
    lm.load_state_dict(ckpt["model"])
    optimizer.load_state_dict(ckpt["optimizer"])
    iter_num = ckpt["iter_num"]
model = torch.nn.parallel.DistributedDataParallel(lm)

while iter_num < max_iters:
    optimizer.param_groups[0]["lr"] = 5e-3 * (1 + math.cos(math.pi * iter_num / max_iters))
    for micro in range(accum):
        model.require_backward_grad_sync = micro == accum - 1
        X, Y = get_batch()
        (F.cross_entropy(model(X).transpose(1, 2), Y) / accum).backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)
    iter_num += 1
    if iter_num % 5 == 0 and rank == 0:
        torch.save(
            {"model": lm.state_dict(), "optimizer": optimizer.state_dict(), "iter_num": iter_num},
            "ckpt.tmp",
        )
        os.replace("ckpt.tmp", "ckpt.pt")
dist.barrier()
dist.destroy_process_group()
