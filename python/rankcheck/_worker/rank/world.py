"""The group of all ranks, and the one `init_process_group` through which a subject asks for it.

Whichever way of meeting a subject names, it gets the world that this process belongs to. In a host
that is a world of one. A function's rank has joined its world before, and stays in it. A program's
rank joins and leaves when the program says so.
"""

from __future__ import annotations

import contextlib
import datetime
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from ..base import node, patches
from ..base.channel import Message
from ..base.table import C10D
from ..c10d import calls
from ..c10d.group import SimGroup
from ..gpus import pretence
from . import groups

# The harness has its own clock, and kills a group that hangs.
TIMEOUT = datetime.timedelta(hours=24)

_INIT, _DESTROY = f"{C10D}.init_process_group", f"{C10D}.destroy_process_group"


def collectives_on(group: Any) -> int:
    return int(
        group.calls.collectives
        if isinstance(group, SimGroup)
        else group._get_sequence_number_for_group()
    )


def calls_made() -> int:
    """A number that grows whenever this rank communicates."""
    count = 0
    for group in c10d._world.pg_map:
        with contextlib.suppress(RuntimeError):  # a backend that does not count
            count += group._get_sequence_number_for_group()  # type: ignore[attr-defined]
    return count


def _backend_in(asked: Message) -> str:
    """With none named, a newer torch takes only that of the GPUs, and an older one Gloo as well."""
    if asked.get("backend") or not (current.is_programs and node.is_pretending):
        return str(asked.get("backend") or "").lower()
    has_both = len(c10d.BackendConfig(dist.Backend.UNDEFINED).get_device_backend_map()) > 1
    return "cpu:gloo,cuda:nccl" if has_both else "nccl"


@dataclass
class World:
    rank: int = 0
    size: int = 1
    backend: str = "gloo"
    store: Any = None  # none for a world of one
    is_kept: bool = False
    # For a program. It gets the arguments of init_process_group, and fills in the fields above.
    find_others: Callable[[Message], None] | None = None
    joined: list[Any] = field(
        default_factory=list
    )  # Torch's C++ holds only half of a Python store.
    _has_called: bool = False

    @property
    def is_programs(self) -> bool:
        return self.find_others is not None

    def join(self, asked: Message | None = None) -> None:
        """`asked` has the subject's arguments to init_process_group."""
        asked = asked or {}
        store = self.store or dist.HashStore()
        if self.is_programs:  # It may join again, and must not find the keys of the time before.
            store = dist.PrefixStore(f"world-{len(self.joined)}", store)
        self.joined.append(store)
        timeout = groups.maker.timeout = asked.get("timeout") if groups.maker.times_out else None
        has_nccl = "nccl" in pretence.backend()
        named = _backend_in(asked) if self.is_programs else ""
        groups.maker.for_world = {
            "backend": named if has_nccl and "nccl" in named else pretence.backend(),
            "device_id": asked.get("device_id") if node.is_pretending else None,
            "backend_options": asked.get("pg_options"),
        }
        backend = "sim" if has_nccl else self.backend
        patches.real(_INIT)(
            backend, store=store, rank=self.rank, world_size=self.size, timeout=timeout or TIMEOUT
        )

    def has_called(self) -> bool:
        """Whether this rank has made any call, on groups that are gone too."""
        real = (group for group in c10d._world.pg_map if not isinstance(group, SimGroup))
        self._has_called = self._has_called or calls.made > 0 or any(map(collectives_on, real))
        return self._has_called


current = World()


def _ask_for(backend: str, device: Any) -> None:
    # A function may be held to NCCL's rules on the CPU, while a program that uses NCCL needs GPUs.
    if (device is not None and not str(device).startswith("cpu")) or (
        current.is_programs and "nccl" in backend
    ):
        pretence.ask(device="cuda")
    if "nccl" in backend:
        pretence.ask(backend=backend)
    elif "gloo" in backend or (backend and current.is_programs):
        pretence.ask(backend="gloo")


def _init(real: Any, /, *args: Any, **kwargs: Any) -> None:
    asked = groups.arguments(real, args, kwargs)
    _ask_for(backend := _backend_in(asked), asked.get("device_id"))
    groups.maker.is_meant_for_gloo = (
        current.is_programs and node.is_pretending and backend == "gloo"
    )
    if current.find_others and not dist.is_initialized():
        current.find_others(asked)
    if current.is_programs or not dist.is_initialized():
        current.join(asked)
    elif isinstance(group := dist.group.WORLD, SimGroup) and node.is_pretending:
        group.calls.nccl.bind(groups.gpu_of(asked.get("device_id")))


def _destroy(real: Any, group: Any = None) -> None:
    if current.is_programs:
        current.has_called()
    calls.wait_for_stream()  # NCCL finishes its work before it shuts down.
    if not (current.is_kept and (group is None or group is dist.group.WORLD)):
        real(group)


def take_over() -> None:
    """Before the subject is imported, since it may import torch's functions by name."""
    groups.take_over()
    patches.wrap(_INIT, _init)
    patches.wrap(_DESTROY, _destroy)


@contextlib.contextmanager
def of_one() -> Iterator[list[Any]]:
    """For a host. The list is not empty if the block has joined a world, which ends with it."""
    try:
        yield current.joined
    finally:
        if dist.is_initialized():
            dist.destroy_process_group()
