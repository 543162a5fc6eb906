"""Sets up a rank's process groups, simulated or real."""

from __future__ import annotations

import contextlib
import datetime
import inspect
import os
import types
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from . import launched
from .channel import Channel, Message
from .link import Link
from .sim import SimGroup

# The harness has its own clock, and kills a group that hangs.
_TIMEOUT = datetime.timedelta(hours=24)
# Each real group holds threads and sockets.
_MAX_REAL_GROUPS = 24
_MAX_SIM_GROUPS = 2000

_init_process_group = dist.init_process_group
_destroy_process_group = dist.destroy_process_group


def replace_in_torch(name: str, function: Any) -> None:
    setattr(dist, name, function)
    setattr(c10d, name, function)


@contextlib.contextmanager
def stand_in() -> Iterator[list[bool]]:
    """From now on, `init_process_group` keeps the group there is, or else makes a world of one.

    The list is not empty if it did so within the block, and that group ends with the block.
    """
    asked: list[bool] = []

    def init_alone(*args: Any, **kwargs: Any) -> None:
        if not dist.is_initialized():
            asked.append(True)
            _init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)

    replace_in_torch("init_process_group", init_alone)
    yield asked
    if dist.is_initialized():
        _destroy_process_group()


class Place:
    """What a driver knows of the rank that it runs on."""

    def __init__(self, join: Message, channel: Channel) -> None:
        self.rank: int = join["rank"]
        self.world: int = join["world"]
        self.backend: str = join["backend"]
        self.channel = channel
        self.link = Link(channel)
        self._groups: dict[tuple[int, ...], Any] = {}
        self._ours = True  # whether the group being made is the harness's
        self.device = torch.device("cpu")  # for the subject's inputs
        if self.backend == "none":
            return
        # What torchrun would set.
        os.environ.update(RANK=str(self.rank), LOCAL_RANK=str(self.rank), MASTER_ADDR="127.0.0.1")
        os.environ.update(WORLD_SIZE=str(self.world), LOCAL_WORLD_SIZE=str(self.world))
        store: Any
        if self.backend == "sim":
            self._simulate()
            store = dist.HashStore()
        elif "launcher" in join:
            self.device = launched.settle_in(join)
            store = launched.store(join, _TIMEOUT)
        else:
            store = dist.FileStore(join["store"], -1)
        _init_process_group(
            self.backend, store=store, rank=self.rank, world_size=self.world, timeout=_TIMEOUT
        )
        self._ours = False
        # A subject that sets up and tears down a group of its own is given this one.
        replace_in_torch("destroy_process_group", self._destroy)

    @staticmethod
    def _destroy(group: Any = None) -> None:
        if group is not None and group is not dist.group.WORLD:
            _destroy_process_group(group)

    def _simulate(self) -> None:
        """Makes every group of this process a SimGroup, whichever backend is asked for."""
        make_group = c10d._new_process_group_helper
        signature = inspect.signature(make_group)
        asked: dict[str, Any] = {}

        def create(_: Any, rank: int, size: int, __: Any) -> SimGroup:
            members = list(asked["global_ranks_in_group"])
            return SimGroup(self.link, rank, size, str(asked.get("group_name")), members)

        def make_simulated(*args: Any, **kwargs: Any) -> Any:
            asked.clear()
            asked.update(signature.bind(*args, **kwargs).arguments, backend=dist.Backend("sim"))
            made = make_group(**asked)
            group = made[0] if isinstance(made, tuple) else made
            if isinstance(group, SimGroup):
                # Subjects branch on the backend's name, and sim stands in for Gloo.
                c10d._world.pg_map[group] = ("gloo", c10d._world.pg_map[group][1])
                if not self._ours:
                    group.meet()
            return made

        has_devices = "devices" in inspect.signature(dist.Backend.register_backend).parameters
        options: dict[str, Any] = {"devices": ["cpu"]} if has_devices else {}
        dist.Backend.register_backend("sim", create, **options)
        replace_in_torch("_new_process_group_helper", make_simulated)
        replace_in_torch("_store_based_barrier", lambda *_, **__: None)
        # Newer torches hook these on each group's C++ backend, and ours has none.
        replace_in_torch("_maybe_attach_flight_recorder", lambda *_, **__: None)
        replace_in_torch("HealthCheckHook", types.SimpleNamespace(attach=lambda _: None))

    def group(self, members: list[int] | None) -> Any:
        """The group of these ranks, or of all. Every rank must ask, and gets None if no member."""
        if members is None or len(members) == self.world:
            return dist.group.WORLD
        key = tuple(members)
        if key not in self._groups:
            self._ours = True
            self._groups[key] = dist.new_group(members, timeout=_TIMEOUT)
            self._ours = False
        return self._groups[key] if self.rank in members else None

    def calls_made(self) -> int:
        """A number that grows whenever this rank communicates."""
        if self.backend == "sim":
            return self.link.calls_made
        count = 0
        for group in c10d._world.pg_map:
            with contextlib.suppress(RuntimeError):  # a backend that does not count
                count += group._get_sequence_number_for_group()  # type: ignore[attr-defined]
        return count

    def is_worn_out(self) -> bool:
        limit = _MAX_SIM_GROUPS if self.backend == "sim" else _MAX_REAL_GROUPS
        return c10d._world.group_count > limit
