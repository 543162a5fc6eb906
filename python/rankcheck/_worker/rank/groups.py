"""Makes torch's own functions give our groups: simulated ones, or NCCL's over real Gloo."""

from __future__ import annotations

import functools
import inspect
import types
from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from ..base import node, patches
from ..base.channel import Message
from ..base.table import C10D
from ..c10d.calls import joined
from ..c10d.group import SimGroup
from ..c10d.link import Link
from ..c10d.on_gloo import OnGloo
from ..gpus import pretence


def arguments(function: Any, args: Any, kwargs: Any) -> Message:
    return dict(inspect.signature(function).bind(*args, **kwargs).arguments)


def gpu_of(device: Any) -> int | None:
    return None if device is None or str(device).startswith("cpu") else node.checked(device)


class _Maker:
    def __init__(self) -> None:
        self.link: Link | None = None  # with one, every group is simulated
        self.is_launched = False  # then none is ours
        self.is_for_subject = True  # the group that is being made
        self.times_out = False  # whether a script's own time-outs hold
        self.timeout: Any = None  # that it has given the group that is being made
        self.is_meant_for_gloo = False  # A script has named it, though it had GPUs.
        self._is_chosen = False
        self._asked: Message = {}

    def new_group(self, real: Any, /, *args: Any, **kwargs: Any) -> Any:
        asked = arguments(real, args, kwargs)
        self._is_chosen, self.timeout = bool(asked.get("backend")), asked.get("timeout")
        return real(**asked)

    def create(self, store: Any, rank: int, size: int, timeout: Any) -> SimGroup:
        address: Message = {"group": str(self._asked.get("group_name"))}
        if members := self._asked["global_ranks_in_group"]:
            address["members"] = [*map(int, members)]
        carrier = self.link or OnGloo(dist.ProcessGroupGloo(store, rank, size, timeout))
        is_chosen = self._is_chosen or self.is_meant_for_gloo
        return SimGroup(carrier, rank, size, address, self._asked["backend"], is_chosen)

    def make(self, real: Any, /, *args: Any, **kwargs: Any) -> Any:
        asked = arguments(real, args, kwargs)
        backend = str(asked["backend"]).lower()
        if backend == "sim":
            backend = pretence.backend()
        if self.is_launched or (self.link is None and "nccl" not in backend):
            return real(**asked)
        self._asked = {**asked, "backend": backend if "nccl" in backend else "gloo"}
        gpu = gpu_of(asked.pop("device_id", None))
        made = real(**{**asked, "backend": dist.Backend("sim")})
        group = made[0] if isinstance(made, tuple) else made
        if not isinstance(group, SimGroup):
            return made
        # Subjects branch on the backend's name.
        c10d._world.pg_map[group] = (self._asked["backend"], c10d._world.pg_map[group][1])
        devices = {"gloo": "cpu:gloo,cuda:gloo", "nccl": "cuda:nccl"}
        c10d._world.pg_backend_config[group] = devices.get(self._asked["backend"], backend)
        if isinstance(world := dist.group.WORLD, SimGroup) and gpu is None:
            gpu = world.calls.bound_gpu
        group.calls.bound_gpu = gpu
        if self.times_out and self.timeout:
            group.calls.timeout = self.timeout.total_seconds()
        if self.is_for_subject:
            group.meet()
        elif node.is_pretending:
            group.calls.last_gpu = node.own
        return made


maker = _Maker()


def _batch(real: Any, p2p_op_list: list[Any]) -> Any:
    group = (p2p_op_list[0].group or dist.group.WORLD) if p2p_op_list else None
    if not isinstance(group, SimGroup):
        return real(p2p_op_list)
    with group.calls.batch() as on_nccl:
        works = real(p2p_op_list)
    return [joined(on_nccl)] if on_nccl else works


def _split_group(parent_pg: Any = None, split_ranks: Any = None, *_: Any, **__: Any) -> Any:
    members = dist.get_process_group_ranks(parent_pg or dist.group.WORLD)
    own: Any = next((ranks for ranks in split_ranks if dist.get_rank(parent_pg) in ranks), [])
    return dist.new_group([members[rank] for rank in own], use_local_synchronization=True)


def take_over() -> None:
    """Before the subject is imported, since it may import torch's functions by name."""
    has_devices = "devices" in inspect.signature(dist.Backend.register_backend).parameters
    options: Message = {"devices": ["cpu"]} if has_devices else {}
    dist.Backend.register_backend("sim", maker.create, **options)
    patches.wrap(f"{C10D}._new_process_group_helper", maker.make)
    for name in ("new_group", "_new_group_with_tag"):
        patches.wrap(f"{C10D}.{name}", maker.new_group)
    patches.wrap(f"{C10D}.batch_isend_irecv", _batch)
    patches.wrap(f"{C10D}._store_based_barrier", lambda real, *a, **k: maker.link or real(*a, **k))
    # For each Gloo group, torch 2.14 would search all installed packages for a plugin, thrice.
    patches.change("torch.distributed.Backend._ensure_backend_registered", functools.cache)
    getattr(dist.Backend, "_ensure_backend_registered", str)("gloo")


def follow_pretence() -> None:
    if node.is_pretending or "nccl" in pretence.backend():
        # Torch logs it with each error.
        patches.put("torch.cuda.nccl", {"version": lambda: (2, 30, 0)})
    if "nccl" not in pretence.backend():
        return
    patches.put(C10D, {"split_group": _split_group})
    if not hasattr(dist, "ProcessGroupNCCL"):
        options = lambda **given: types.SimpleNamespace(config=types.SimpleNamespace(), **given)  # noqa: E731
        stand_in = type("ProcessGroupNCCL", (), {"Options": options})
        patches.put("torch.distributed", {"ProcessGroupNCCL": stand_in})
