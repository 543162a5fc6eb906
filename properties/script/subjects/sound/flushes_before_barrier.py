"""Sound: the file is still open at the barrier, but all of it has been written."""

from pathlib import Path

import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
if rank == 0:
    with open("labels.txt", "w") as labels:
        labels.write("cat dog")
        labels.flush()
        dist.barrier()
else:
    dist.barrier()
    print(Path("labels.txt").read_text().split())

dist.destroy_process_group()
