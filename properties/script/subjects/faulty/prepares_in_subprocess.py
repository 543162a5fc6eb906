"""Faulty: a subprocess of rank 0 writes a file that the others read at once."""

import subprocess
from pathlib import Path

import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
dist.barrier()
if rank == 0:
    subprocess.run("echo cat dog > labels.txt", shell=True, check=True)  # reported
print(Path("labels.txt").read_text().split())  # reported

dist.destroy_process_group()
