"""Sound: a subprocess of rank 0 writes a file that the others read after a barrier."""

import subprocess
from pathlib import Path

import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
if rank == 0:
    subprocess.run("echo cat dog > labels.txt", shell=True, check=True)
dist.barrier()
print(Path("labels.txt").read_text().split())

dist.destroy_process_group()
