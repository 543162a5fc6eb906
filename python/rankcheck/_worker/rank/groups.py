"""Makes torch's own functions give our groups: simulated ones, or NCCL's over real Gloo."""

from __future__ import annotations

import contextlib
import functools
import inspect
import types
from collections.abc import Iterator
from typing import Any

import torch.cuda.nccl
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from ..base import node
from ..base.channel import Message
from ..c10d.calls import joined
from ..c10d.group import SimGroup
from ..c10d.link import Link
from ..c10d.on_gloo import OnGloo
from ..gpus import pretence

init_process_group = dist.init_process_group
destroy_process_group = dist.destroy_process_group
_make_group = c10d._new_process_group_helper
_new_group = c10d._new_group_with_tag
_batch_isend_irecv = dist.batch_isend_irecv


def replace_in_torch(name: str, function: Any) -> None:
    setattr(dist, name, function)
    setattr(c10d, name, function)


def _arguments(function: Any, args: Any, kwargs: Any) -> Message:
    return dict(inspect.signature(function).bind(*args, **kwargs).arguments)


def _gpu_of(device: Any) -> int | None:
    return None if device is None else node.checked(device)


class _Maker:
    def __init__(self) -> None:
        self.link: Link | None = None  # with one, every group is simulated
        self.is_launched = False  # then none is ours
        self.is_for_subject = True  # the group that is being made
        self._is_chosen = False
        self._asked: Message = {}

    def new_group(self, *args: Any, **kwargs: Any) -> Any:
        asked = _arguments(_new_group, args, kwargs)
        self._is_chosen = bool(asked.get("backend"))
        return _new_group(**asked)

    def create(self, store: Any, rank: int, size: int, timeout: Any) -> SimGroup:
        address: Message = {"group": str(self._asked.get("group_name"))}
        if members := self._asked["global_ranks_in_group"]:
            address["members"] = [*map(int, members)]
        carrier = self.link or OnGloo(dist.ProcessGroupGloo(store, rank, size, timeout))
        return SimGroup(carrier, rank, size, address, self._asked["backend"], self._is_chosen)

    def make(self, *args: Any, **kwargs: Any) -> Any:
        asked = _arguments(_make_group, args, kwargs)
        backend = str(asked["backend"]).lower()
        if backend == "sim":
            backend = pretence.backend()
        if self.is_launched or (self.link is None and "nccl" not in backend):
            return _make_group(**asked)
        self._asked = {**asked, "backend": backend if "nccl" in backend else "gloo"}
        gpu = _gpu_of(asked.pop("device_id", None))
        made = _make_group(**{**asked, "backend": dist.Backend("sim")})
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
        if self.is_for_subject:
            group.meet()
        elif node.is_pretending:
            group.calls.last_gpu = node.own
        return made


maker = _Maker()


def _batch(operations: list[Any]) -> Any:
    group = (operations[0].group or dist.group.WORLD) if operations else None
    if not isinstance(group, SimGroup):
        return _batch_isend_irecv(operations)
    with group.calls.batch() as on_nccl:
        works = _batch_isend_irecv(operations)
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
    replace_in_torch("_new_process_group_helper", maker.make)
    replace_in_torch("_new_group_with_tag", maker.new_group)
    replace_in_torch("batch_isend_irecv", _batch)
    replace_in_torch("init_process_group", _init)
    # For each Gloo group, torch 2.14 would search all installed packages for a plugin, thrice.
    if search := getattr(dist.Backend, "_ensure_backend_registered", None):
        once = functools.cache(search)
        dist.Backend._ensure_backend_registered = staticmethod(once)  # type: ignore[method-assign]
        once("gloo")


def follow_pretence() -> None:
    if node.is_pretending or "nccl" in pretence.backend():
        vars(torch.cuda.nccl).update(version=lambda: (2, 30, 0))  # Torch logs it with each error.
    if "nccl" not in pretence.backend():
        return
    replace_in_torch("split_group", _split_group)
    if not hasattr(dist, "ProcessGroupNCCL"):
        options = lambda **given: types.SimpleNamespace(config=types.SimpleNamespace(), **given)  # noqa: E731
        dist.ProcessGroupNCCL = type("ProcessGroupNCCL", (), {"Options": options})  # type: ignore[misc, assignment]


_made_alone: list[bool] = []


def _init(*args: Any, **kwargs: Any) -> None:
    """Keeps the group that there is, or else makes a world of one."""
    asked = _arguments(init_process_group, args, kwargs)
    if asked.get("device_id") is not None:
        pretence.ask(device="cuda")
    backend = str(asked.get("backend") or "").lower()
    if "nccl" in backend or "gloo" in backend:
        pretence.ask(backend=backend if "nccl" in backend else "gloo")
    if not dist.is_initialized():
        _made_alone.append(True)
        own = "sim" if "nccl" in pretence.backend() else "gloo"
        init_process_group(own, store=dist.HashStore(), rank=0, world_size=1)
    if isinstance(world := dist.group.WORLD, SimGroup) and node.is_pretending:
        world.calls.bound_gpu = _gpu_of(asked.get("device_id"))


@contextlib.contextmanager
def stand_in() -> Iterator[list[bool]]:
    """The list is not empty if the block made a world of one, which ends with the block."""
    try:
        yield _made_alone
    finally:
        if dist.is_initialized():
            destroy_process_group()


def keep_world(group: Any = None) -> None:
    """For `destroy_process_group`: a subject that sets up a group of its own was given ours."""
    if group is not None and group is not dist.group.WORLD:
        destroy_process_group(group)


def simulate(link: Link) -> None:
    """Makes every group of this process a simulated one, whichever backend is asked for."""
    maker.link = link
    replace_in_torch("_store_based_barrier", lambda *_, **__: None)
