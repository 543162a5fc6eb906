"""The NCCL side of one of our groups: which engine it has, and which GPU it is bound to."""

from __future__ import annotations

import os
import re
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from ..base import node
from ..base.channel import Message

LEGACY, NCCL2 = "nccl-legacy", "nccl2"
_ENGINES = (LEGACY, NCCL2, "nccl-lazy")

# With any of these, the host waits for every call.
_BLOCKING = ("TORCH_NCCL_BLOCKING_WAIT", "NCCL_BLOCKING_WAIT", "CUDA_LAUNCH_BLOCKING")


def engine_of(backend: str) -> str:
    """The engine that this torch would use for NCCL's part of a backend, as in "cuda:nccl2"."""
    new = getattr(c10d, "_create_nccl2_process_group", None)
    if named := next((each for each in re.split("[:,]", backend) if each in _ENGINES), None):
        if new is None or (named == LEGACY and not getattr(c10d, "_NCCL_LEGACY_AVAILABLE", True)):
            raise ValueError(f"torch {torch.__version__} has no backend {named}")
        return named
    if new is None:
        return LEGACY
    # Torch chooses once, by its build and by TORCH_DIST_USE_NCCL2.
    if "NCCL" not in dist.Backend._plugins:
        c10d._register_builtin_nccl_backend()
    return NCCL2 if dist.Backend._plugins["NCCL"].creator_fn is new else LEGACY


def _default_gpu(global_rank: int) -> int:
    return int(os.environ.get("LOCAL_RANK", global_rank)) % max(1, len(node.visible()))


class Nccl:
    """`options` are torch's, if the subject has given any."""

    def __init__(self, engine: str, global_rank: int, options: Any = None) -> None:
        self.engine, self.options = engine, options
        self._global_rank = global_rank
        self._is_lazy = getattr(options, "lazy_init", False)
        # The new engine has not always chosen a GPU by itself.
        self._always_binds = engine != LEGACY and hasattr(c10d, "_nccl2_device")
        self.only_queues = node.is_pretending and not any(
            os.environ.get(name, "").lower() in ("1", "y", "yes", "t", "true") for name in _BLOCKING
        )
        self.last_gpu: int | None = None
        self.bind(None)

    def bind(self, gpu: int | None) -> None:
        """`gpu` is that of a device_id."""
        if gpu is None and self._always_binds and node.is_pretending:
            gpu = _default_gpu(self._global_rank)
        self.bound_gpu = gpu
        self.is_eager = (gpu is not None or self._always_binds) and not self._is_lazy
        # Nothing in Python shows from when the old engine gave pairs no communicator of their own.
        is_shared = self.engine == NCCL2 or (
            self.engine == LEGACY and self.is_eager and torch.__version__ >= "2.9"
        )
        facts = {"nccl2": self.engine != LEGACY, "eager": self.is_eager, "shared": is_shared}
        self.marks: Message = {name: True for name, holds in facts.items() if holds}

    def can_split(self) -> bool:
        return not self._is_lazy or self.last_gpu is not None

    def split_off(self, options: Any) -> Nccl:
        """A part is connected at once. That of "nccl-lazy" is a plain group of the new engine."""
        part = Nccl(LEGACY if self.engine == LEGACY else NCCL2, self._global_rank, options)
        part.bind(self._own_gpu())
        return part

    def _own_gpu(self) -> int | None:
        """The only one that it takes tensors on. The new engine keeps to that of its first call."""
        return self.last_gpu if self.bound_gpu is None and self.engine != LEGACY else self.bound_gpu

    def barrier(self, device_ids: list[int]) -> Message:
        """What a barrier must say, since it has no tensor to show its GPU."""
        known = [*device_ids, self.bound_gpu, self.last_gpu]
        if self.engine != LEGACY:
            known.insert(0, self._own_gpu())
        if (gpu := next((each for each in known if each is not None), None)) is not None:
            return {"gpu": gpu}
        gpu = self._global_rank % node.count
        is_off = gpu != node.current() and self.engine == LEGACY
        return {"gpu": gpu, "misguessed": True} if is_off else {"gpu": gpu}

    def place(self, call: Message, devices: list[int | None]) -> None:
        """Adds what the hub needs to hold a call to this engine's rules."""
        call.update(self.marks, nccl=True)
        if self.only_queues and call["op"] not in ("barrier", "new_group", "split"):
            call["queues"] = True
        own = self._own_gpu()
        gpu = call.get("gpu", next((each for each in devices if each not in (None, node.CPU)), own))
        if own is not None:
            call["bound"] = own
        elif gpu is not None and self.last_gpu not in (None, gpu):
            call["moved"] = True
        if gpu is not None:
            call["gpu"] = int(node.physical(gpu))
            if call["op"] != "new_group":
                self.last_gpu = gpu if own is None else own
