"""Faulty: all ranks write over each other's lines in a log that they keep open."""

import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
with open("train.log", "w") as log:  # reported
    for step in range(4):
        dist.barrier()
        print(f"rank {rank}, step {step}", file=log, flush=True)

dist.destroy_process_group()
