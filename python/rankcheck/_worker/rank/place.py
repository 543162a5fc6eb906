"""A rank's place: its groups and its device."""

from __future__ import annotations

import contextlib
import datetime
import os
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from ..base import node
from ..base.channel import Channel, Message
from ..c10d.link import Link
from ..c10d.store import SimStore
from ..gpus import pretence
from . import groups, launched

# The harness has its own clock, and kills a group that hangs.
_TIMEOUT = datetime.timedelta(hours=24)
# Each real group holds threads and sockets.
_MAX_REAL_GROUPS = 24
_MAX_SIM_GROUPS = 2000


class Place:
    """What a driver knows of the rank that it runs on."""

    def __init__(self, join: Message, channel: Channel) -> None:
        self.rank: int = join["rank"]
        self.world: int = join["world"]
        self.backend: str = join["backend"]
        self.scratch = os.path.dirname(join["store"])  # which all ranks of this machine share
        self.is_spoilt = False  # for another task
        self.link = Link(channel)
        self._groups: dict[tuple[int, ...], Any] = {}
        self.device = torch.device("cpu")  # for the subject's inputs
        if node.is_pretending:
            node.settle(self.rank, self.world)
            self.device = torch.device("cuda", self.rank)
        if self.backend == "none":
            return
        # What torchrun would set.
        os.environ.update(RANK=str(self.rank), LOCAL_RANK=str(self.rank), MASTER_ADDR="127.0.0.1")
        os.environ.update(WORLD_SIZE=str(self.world), LOCAL_WORLD_SIZE=str(self.world))
        self._store: Any  # Torch's C++ holds only its own half of a Python store.
        if self.backend == "sim":
            groups.simulate(self.link)
            self._store = SimStore(join["store"], self.link)
        elif "launcher" in join:
            groups.maker.is_launched = True
            self.device = launched.settle_in(join)
            self._store = launched.store(join, _TIMEOUT)
        else:
            self._store = dist.FileStore(join["store"], -1)
        backend = "sim" if "nccl" in pretence.backend() else self.backend
        groups.maker.is_for_subject = False
        groups.init_process_group(
            backend, store=self._store, rank=self.rank, world_size=self.world, timeout=_TIMEOUT
        )
        groups.maker.is_for_subject = True
        groups.replace_in_torch("destroy_process_group", groups.keep_world)

    def group(self, members: list[int] | None) -> Any:
        """The group of these ranks, or of all. Every rank must ask, and gets None if no member."""
        if members is None or len(members) == self.world:
            return dist.group.WORLD
        key = tuple(members)
        if key not in self._groups:
            groups.maker.is_for_subject = False
            self._groups[key] = dist.new_group(members, timeout=_TIMEOUT)
            groups.maker.is_for_subject = True
        return self._groups[key] if self.rank in members else None

    def calls_made(self) -> int:
        """A number that grows whenever this rank communicates."""
        count = 0
        for group in c10d._world.pg_map:
            with contextlib.suppress(RuntimeError):  # a backend that does not count
                count += group._get_sequence_number_for_group()  # type: ignore[attr-defined]
        return count

    def is_worn_out(self) -> bool:
        limit = _MAX_SIM_GROUPS if self.backend == "sim" else _MAX_REAL_GROUPS
        return self.is_spoilt or c10d._world.group_count > limit
