"""The backend of one of our groups. Torch's dispatcher calls it, and its Python asks about it."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Iterable
from typing import Any

import torch.distributed as dist
from torch._C import _distributed_c10d

from .nccl import LEGACY


class _Backend:
    group: Any
    # Reading an inherited one of these crashes torch 2.14.
    supports_coalescing = supports_time_estimate = False
    supports_shrinking = supports_reconfigure = supports_window = False

    def getBackendName(self) -> str:
        return "sim"

    def name(self) -> str:
        calls = self.group.calls
        is_new = calls.has_nccl and calls.nccl.engine != LEGACY
        return str(calls.nccl.engine if is_new else self.group.name())

    @property
    def options(self) -> Any:
        calls = self.group.calls
        if calls.nccl.options is None:
            gloo: Any = dist.ProcessGroupGloo
            sort = dist.ProcessGroupNCCL.Options if calls.has_nccl else gloo._Options
            calls.nccl.options = sort()
        calls.nccl.options._timeout = self.group.timeout
        return calls.nccl.options

    @property
    def supports_splitting(self) -> bool:
        calls = self.group.calls
        return (
            calls.nccl.can_split() if calls.has_nccl else hasattr(dist.ProcessGroup, "split_group")
        )

    def perform_nocolor_split(self, device: Any) -> None:
        """A rank's part in making a group that it is not in."""
        self.group.take_part_in_split()

    def comm_split_count(self) -> int:
        return int(self.group.splits)

    def _set_default_timeout(self, timeout: datetime.timedelta) -> None:
        self.group.set_timeout(timeout)

    def _get_sequence_number_for_group(self) -> int:
        return int(self.group.calls.made)

    def supports_tensor_alloc(self, device: Any) -> bool:
        return False

    def register_mem_pool(self, pool: Any, symm: bool = False) -> None:
        """That only makes calls faster."""

    def deregister_mem_pool(self, pool: Any) -> None:
        pass


_Registrable: Any = type("SimBackend", (_Backend, _distributed_c10d.Backend), {})


def forward(names: Iterable[str]) -> None:
    """Has backends pass these methods on to their groups."""

    def forwarded(name: str) -> Callable[..., Any]:
        return lambda self, *args, **kwargs: getattr(self.group, name)(*args, **kwargs)

    for name in names:
        setattr(_Backend, name, forwarded(name))


def backend_of(group: Any, rank: int, size: int) -> Any:
    try:
        backend = _Registrable(rank, size)
    except TypeError:  # An older torch cannot subclass it, and needs it for less.
        backend = _Backend()
    backend.group = group
    return backend
