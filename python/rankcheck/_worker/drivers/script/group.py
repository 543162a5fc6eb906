"""Gives a script our group when it asks for one, whichever way of meeting it names."""

from __future__ import annotations

import datetime
import functools
import inspect
import os
import sys
import time
from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from ...base import node
from ...base.channel import Message
from ...c10d import calls
from ...c10d.group import SimGroup
from ...c10d.link import Link
from ...c10d.store import SimStore
from ...gpus import pretence
from ...rank import groups
from . import events
from .observers.training import collectives_on

# The harness has its own clock.
_TIMEOUT = datetime.timedelta(hours=24)


def _tell_of_store(wrote: bool) -> None:
    events.tell("store", wrote=wrote, time=time.monotonic(), again=True)


class Group:
    def __init__(self, join: Message, link: Link) -> None:
        self._rank, self._world = join["rank"], join["world"]
        self._is_simulated = join["backend"] == "sim"
        self._made: list[Any] = []
        self._has_called = False
        self.store: Any
        if self._is_simulated:
            groups.simulate(link)
            self.store = SimStore(f"{join['folder']}/store", link, _tell_of_store)
        else:
            self.store = dist.FileStore(f"{join['folder']}/store", -1)
            self.store.set_timeout(_TIMEOUT)
        # Some of torch's modules have imported it by name.
        known = (groups.init_process_group, dist.init_process_group)
        init = functools.wraps(known[0])(functools.partial(self._init))
        for name, module in list(sys.modules.items()):
            if (
                name.startswith("torch.distributed")
                and vars(module).get("init_process_group") in known
            ):
                module.init_process_group = init  # type: ignore[attr-defined]
        events.around(dist, "destroy_process_group")(self._destroy)

    def has_called(self) -> bool:
        real = (group for group in c10d._world.pg_map if not isinstance(group, SimGroup))
        return self._has_called or calls.made > 0 or any(map(collectives_on, real))

    def _destroy(self, real: Any, *args: Any, **kwargs: Any) -> None:
        self._has_called = self.has_called()
        real(*args, **kwargs)

    def _require_own_place(self, asked: Message) -> None:
        by_environment = (
            asked.get("store") is None and (asked.get("init_method") or "env://") == "env://"
        )
        for name in ("MASTER_ADDR", "MASTER_PORT") if by_environment else ():
            if not os.environ.get(name):
                raise ValueError(f"init_process_group needs {name} in the environment")
        for name, due in (("rank", self._rank), ("world_size", self._world)):
            given = asked.get(name, -1)
            if given == -1:
                given = int(os.environ.get(name.upper(), -1 if by_environment else due))
            if given != due:
                raise ValueError(
                    f"init_process_group got {name}={given} on rank {self._rank} of {self._world}, "
                    "so the ranks would never meet"
                )

    def _init(self, *args: Any, **kwargs: Any) -> None:
        asked = dict(inspect.signature(groups.init_process_group).bind(*args, **kwargs).arguments)
        if not events.is_rank():
            raise RuntimeError(
                "rankcheck follows ranks that torchrun or torch.multiprocessing.spawn starts, "
                "and this process is neither"
            )
        backend, device = str(asked.get("backend") or "").lower(), asked.get("device_id")
        is_on_gpu = device is not None and not str(device).startswith("cpu")
        if "nccl" in backend or is_on_gpu:
            pretence.ask(device="cuda")
        if backend or node.is_pretending:
            pretence.ask(
                backend=(backend if "nccl" in backend else "gloo")
                if backend
                else "cpu:gloo,cuda:nccl"
            )
        self._require_own_place(asked)
        gpu = node.checked(device) if is_on_gpu else None
        events.tell("group")
        self._made.append(dist.PrefixStore(f"world-{len(self._made)}", self.store))
        own = "sim" if self._is_simulated or "nccl" in pretence.backend() else "gloo"
        groups.init_process_group(
            own, store=self._made[-1], rank=self._rank, world_size=self._world, timeout=_TIMEOUT
        )
        if gpu is not None and isinstance(world := dist.group.WORLD, SimGroup):
            world.calls.bound_gpu = gpu
            world.meet()
