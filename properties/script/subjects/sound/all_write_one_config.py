"""Sound: all ranks write the same settings to a file that none of them reads."""

from pathlib import Path

import torch.distributed as dist

dist.init_process_group("gloo")
Path("config.yaml").write_text("rate: 0.1")
dist.barrier()

dist.destroy_process_group()
