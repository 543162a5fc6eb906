"""Faulty: the barrier comes while the file is still open."""

from pathlib import Path

import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
if rank == 0:
    with open("labels.txt", "w") as labels:  # reported
        labels.write("cat dog")
        dist.barrier()
else:
    dist.barrier()
    print(Path("labels.txt").read_text().split())  # reported

dist.destroy_process_group()
