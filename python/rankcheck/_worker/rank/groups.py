"""Makes torch's own functions give our groups: simulated ones, or NCCL's over real Gloo."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from ..base import node, patches
from ..base.channel import Message
from ..base.table import C10D
from ..c10d import nccl_classes
from ..c10d.calls import joined
from ..c10d.group import Plan, SimGroup
from ..c10d.link import Link
from ..c10d.nccl import Nccl, engine_of
from ..gpus import pretence


def arguments(function: Any, args: Any, kwargs: Any) -> Message:
    return dict(inspect.signature(function).bind(*args, **kwargs).arguments)


def gpu_of(device: Any) -> int | None:
    is_gpu = device is not None and not str(device).startswith("cpu")
    return node.checked(device, by_torch=False) if is_gpu else None


class _Maker:
    def __init__(self) -> None:
        self.link: Link | None = None  # with one, every group is simulated
        self.is_launched = False  # then none is ours
        self.is_for_subject = True  # the group that is being made
        self.times_out = False  # whether a script's own time-outs hold
        self.timeout: Any = None  # that it has given the group that is being made
        self.is_meant_for_gloo = False  # A script has named it, though it had GPUs.
        self.for_world: Message = {}  # what was asked for, where torch is told "sim"
        self.parent: SimGroup | None = None  # that the group being made is split off
        self._is_chosen = False
        self._asked: Message = {}
        self._created: SimGroup | None = None

    def new_group(self, real: Any, /, *args: Any, **kwargs: Any) -> Any:
        asked = arguments(real, args, kwargs)
        self._is_chosen, self.timeout = bool(asked.get("backend")), asked.get("timeout")
        return real(**asked)

    def split_source(self, real: Any, group: Any, *backend: Any) -> Any:
        """Torch decides whether a new group is split off, and has the other ranks take part."""
        if not isinstance(group, SimGroup):
            return real(group, *backend)
        if not self.is_for_subject:
            return None
        source = real(group, *(self._asked["backend"] for _ in backend))
        self.parent = self.parent or (group if source else None)
        return source

    def create(self, store: Any, rank: int, size: int, timeout: Any) -> SimGroup:
        asked, name = self._asked, str(self._asked.get("group_name"))
        backend = asked["backend"] if "nccl" in asked["backend"] else "gloo"
        members = [*map(int, asked["global_ranks_in_group"])]
        options = asked.get("backend_options", asked.get("pg_options"))
        if self.parent and "nccl" in backend:
            address = self.parent.next_part(members)
            nccl = self.parent.calls.nccl.split_off(options)
            store = dist.PrefixStore(address, self.parent.get_group_store())
        else:
            address = name
            nccl = Nccl(engine_of(backend), members[rank] if members else rank, options)
            if "nccl" in backend:
                nccl.bind(gpu_of(asked.get("device_id")))
        is_chosen = self._is_chosen or self.is_meant_for_gloo
        self._created = SimGroup(
            Plan(
                link=self.link,
                store=store,
                rank=rank,
                size=size,
                members=members,
                name=name,
                address=address,
                backend=backend,
                is_chosen=is_chosen,
                nccl=nccl,
                timeout=timeout,
                times_out=self.times_out,
            )
        )
        return self._created

    def make(self, real: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._make(real, arguments(real, args, kwargs))
        finally:
            self.parent = None

    def _make(self, real: Any, asked: Message) -> Any:
        if self.is_launched:
            return real(**asked)
        self._asked = {**asked, "backend": str(asked["backend"]).lower()}
        if self._asked["backend"] == "sim":
            self._asked.update(self.for_world)
        backend = self._asked["backend"]
        if node.is_pretending or "nccl" in backend:
            asked.pop("device_id", None)  # Torch's C++ must not hear of the GPU.
        if self.link is None and "nccl" not in backend:
            return real(**asked)
        made = real(**{**asked, "backend": dist.Backend("sim")})
        group, self._created = self._created, None
        if group is not None:
            self._connect(group, backend if "nccl" in backend else "gloo")
        return made

    def _connect(self, group: SimGroup, backend: str) -> None:
        # Subjects branch on the backend's name.
        c10d._world.pg_map[group] = (backend, c10d._world.pg_map[group][1])
        config = "cpu:gloo,cuda:gloo" if backend == "gloo" else f"cuda:{backend}"
        c10d._world.pg_backend_config[group] = backend if ":" in backend else config
        if self.timeout:
            group.set_timeout(self.timeout)
        if not self.is_for_subject:
            group.calls.nccl.last_gpu = node.own if node.is_pretending else None
            return
        parent = self.parent if group.calls.has_nccl else None
        if parent:
            parent.take_part_in_split()
        group.meet(is_split_off=parent is not None)


maker = _Maker()


def _batch(real: Any, p2p_op_list: list[Any]) -> Any:
    group = (p2p_op_list[0].group or dist.group.WORLD) if p2p_op_list else None
    if not isinstance(group, SimGroup):
        return real(p2p_op_list)
    with group.calls.batch() as on_nccl:
        works = real(p2p_op_list)
    return [joined(on_nccl)] if on_nccl else works


def _split_group(
    parent_pg: Any = None,
    split_ranks: Any = None,
    timeout: Any = None,
    pg_options: Any = None,
    group_desc: str | None = None,
) -> Any:
    """For a torch whose own builds NCCL's class itself, and does not ask the parent to split."""
    if not c10d._get_default_group().bound_device_id:
        raise RuntimeError("split_group needs a world that was made with a device_id")
    parent: Any = parent_pg or dist.group.WORLD
    own = next((ranks for ranks in split_ranks if parent.rank() in ranks), None)
    if own is None:
        return parent.take_part_in_split()
    maker.parent, everyone = parent, dist.get_process_group_ranks(parent)
    members = [everyone[rank] for rank in own]
    return dist.new_group(members, timeout, None, pg_options, True, group_desc)


def _barrier(real: Any, group: Any, *args: Any, **kwargs: Any) -> Any:
    """Of a real Gloo group, whose C++ must not hear of the GPU."""
    for options in (*args, *kwargs.values()):
        if hasattr(options, "device_ids") and hasattr(options, "device"):
            options.device = torch.device("cpu")
    return real(group, *args, **kwargs)


def take_over() -> None:
    """Before the subject is imported, since it may import torch's functions by name."""
    has_devices = "devices" in inspect.signature(dist.Backend.register_backend).parameters
    options: Message = {"devices": ["cpu"]} if has_devices else {}
    dist.Backend.register_backend("sim", maker.create, **options)
    patches.wrap(f"{C10D}._new_process_group_helper", maker.make)
    for name in ("new_group", "_new_group_with_tag"):
        patches.wrap(f"{C10D}.{name}", maker.new_group)
    patches.wrap(f"{C10D}._get_split_source", maker.split_source)
    patches.wrap(f"{C10D}.batch_isend_irecv", _batch)
    patches.wrap(f"{C10D}._store_based_barrier", lambda real, *a, **k: maker.link or real(*a, **k))
    # For each Gloo group, torch 2.14 would search all installed packages for a plugin, thrice.
    patches.change("torch.distributed.Backend._ensure_backend_registered", functools.cache)
    getattr(dist.Backend, "_ensure_backend_registered", str)("gloo")


def follow_pretence() -> None:
    """Gives torch the names that a build with NCCL has."""
    if not node.is_pretending and "nccl" not in pretence.backend():
        return
    patches.wrap("torch.distributed.ProcessGroup.barrier", _barrier)
    # Torch logs it with each error.
    patches.put("torch.cuda.nccl", {"version": lambda: nccl_classes.VERSION})
    if "nccl" in pretence.backend() and not hasattr(dist.ProcessGroup, "split_group"):
        patches.put(C10D, {"split_group": _split_group})
    if hasattr(dist, "ProcessGroupNCCL"):
        return
    patches.put(C10D, {"_NCCL_AVAILABLE": True, "default_pg_nccl_timeout": nccl_classes.TIMEOUT})
    for owner in (C10D, "torch.distributed", "torch._C._distributed_c10d"):
        patches.put(owner, {"ProcessGroupNCCL": nccl_classes.ProcessGroupNCCL})
