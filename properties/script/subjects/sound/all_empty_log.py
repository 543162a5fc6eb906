"""Sound: all ranks empty the log, and only rank 0 writes to it, after a collective."""

from pathlib import Path

import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
Path("train.log").write_text("")
dist.barrier()
if rank == 0:
    with open("train.log", "a") as log:
        print("started", file=log)

dist.destroy_process_group()
