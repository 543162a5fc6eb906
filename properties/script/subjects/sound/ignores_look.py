"""Sound: all ranks resolve a path and ask whether it exists, but only rank 0 uses the answer."""

from pathlib import Path

import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
folder = Path("runs").resolve()
if rank == 0:
    folder.mkdir()
if folder.exists() and rank == 0:
    print("the folder is there")
dist.barrier()

dist.destroy_process_group()
