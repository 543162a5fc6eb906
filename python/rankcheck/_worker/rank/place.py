"""A rank's place: its groups and its device."""

from __future__ import annotations

import os
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from ..base import node
from ..base.channel import Channel, Message
from ..c10d.link import Link
from ..c10d.store import SimStore
from . import groups, launched, world

# Each real group holds threads and sockets.
_MAX_REAL_GROUPS = 24
_MAX_SIM_GROUPS = 2000


class Place:
    """What a driver knows of the rank that it runs on."""

    def __init__(self, join: Message, channel: Channel) -> None:
        self.rank: int = join["rank"]
        self.world: int = join["world"]
        self.backend: str = join["backend"]
        self.scratch: str = join["scratch"]  # which all ranks of this machine share
        self.folder: str = join["folder"]  # which only those of this group do
        self.seed, self.is_tracing = 0, False  # of the task in hand
        self.is_spoilt = False  # for another task
        self.channel = channel
        self.link = Link(channel)
        self._groups: dict[tuple[int, ...], Any] = {}
        self.device = torch.device("cpu")  # for the subject's inputs
        if node.is_pretending:
            node.settle(self.rank, self.world)
            self.device = torch.device("cuda", self.rank)
        if self.backend == "none":
            return
        world.current = world.World(self.rank, self.world, self.backend, self._open_store(join))
        # What torchrun would set.
        if "launcher" not in join:
            os.environ.update(
                LOCAL_RANK=str(self.rank), LOCAL_WORLD_SIZE=str(self.world), MASTER_ADDR="127.0.0.1"
            )
        os.environ.update(RANK=str(self.rank), WORLD_SIZE=str(self.world))
        groups.maker.is_for_subject = False
        world.current.join()
        groups.maker.is_for_subject = world.current.is_kept = True

    def _open_store(self, join: Message) -> Any:
        if self.backend == "sim":
            groups.maker.link = self.link
            return SimStore(join["store"], self.link)
        if "launcher" in join:
            groups.maker.is_launched = True
            self.device = launched.settle_in(join)
            return launched.store(join, world.TIMEOUT)
        store = dist.FileStore(join["store"], -1)
        store.set_timeout(world.TIMEOUT)
        return store

    def group(self, members: list[int] | None) -> Any:
        """The group of these ranks, or of all. Every rank must ask, and gets None if no member."""
        if members is None or len(members) == self.world:
            return dist.group.WORLD
        key = tuple(members)
        if key not in self._groups:
            groups.maker.is_for_subject = False
            self._groups[key] = dist.new_group(members, timeout=world.TIMEOUT)
            groups.maker.is_for_subject = True
        return self._groups[key] if self.rank in members else None

    def is_worn_out(self) -> bool:
        limit = _MAX_SIM_GROUPS if self.backend == "sim" else _MAX_REAL_GROUPS
        return self.is_spoilt or c10d._world.group_count > limit
