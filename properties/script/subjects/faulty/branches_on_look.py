"""Faulty: what a rank does depends on whether rank 0 has made the folder yet."""

from pathlib import Path

import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
folder = Path("runs").resolve()
if rank == 0:
    folder.mkdir()  # reported
if folder.exists():  # reported
    (folder / f"rank{rank}.log").touch()
dist.barrier()

dist.destroy_process_group()
