"""Importing this module adds the backend `shm` to torch.distributed.

    import rankcheck.shm
    torch.distributed.init_process_group("shm")

It runs CPU collectives through shared memory, or through Gloo if the ranks are on several hosts.
"""

import torch.distributed as _dist

from rankcheck._loader import native as _native

__all__: list[str] = []

_dist.Backend.register_backend("shm", _native.make_shm, devices=["cpu"])
