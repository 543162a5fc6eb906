"""Faulty: all ranks unpack one archive onto the same paths, and read them at once."""

import tarfile
from pathlib import Path

import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
if rank == 0:
    Path("labels.txt").write_text("cat dog")
    with tarfile.open("data.tar", "w") as archive:
        archive.add("labels.txt")
dist.barrier()
with tarfile.open("data.tar") as archive:
    archive.extractall(filter="data")  # reported
print(Path("labels.txt").read_text().split())  # reported
dist.barrier()

dist.destroy_process_group()
