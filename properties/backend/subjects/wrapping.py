"""Backends written in Python, over Gloo."""

from typing import Any

import torch
import torch.distributed as dist


class OverGloo(dist.ProcessGroup):
    """Passes every call on. A subclass changes one."""

    def __init__(self, store: Any, rank: int, size: int, timeout: Any) -> None:
        super().__init__(rank, size)  # type: ignore[call-arg, arg-type]
        self.gloo: Any = dist.ProcessGroupGloo(store, rank, size, timeout)

    def gathered(self, tensor: torch.Tensor) -> list[torch.Tensor]:
        parts = [torch.empty_like(tensor) for _ in range(self.size())]
        self.gloo.allgather([parts], [tensor]).wait()
        return parts


def _passing_on(name: str) -> Any:
    return lambda self, *args, **kwargs: getattr(self.gloo, name)(*args, **kwargs)


for _name in ("allreduce", "broadcast", "allgather", "reduce_scatter", "alltoall", "barrier"):
    setattr(OverGloo, _name, _passing_on(_name))
for _name, _old in {
    "all_gather_single": "_allgather_base",
    "reduce_scatter_single": "_reduce_scatter_base",
    "all_to_all_single": "alltoall_base",
}.items():
    setattr(OverGloo, _name, _passing_on(_old))
    setattr(OverGloo, _old, _passing_on(_old))


def register(name: str, group: type[OverGloo]) -> None:
    dist.Backend.register_backend(name, group, devices=["cpu"])
