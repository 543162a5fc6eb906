"""What a rank needs in order to join a group of a launcher's ranks."""

from __future__ import annotations

import datetime
import importlib
import os
import sys

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore, Store, TCPStore

from ..base.channel import Message
from ..base.loading import LoadError, suggest


def _take_gpu(index: int) -> torch.device:
    if not torch.backends.cuda.is_built():
        raise LoadError(
            f"--device cuda needs a GPU, and the torch of {sys.executable} was built without CUDA"
        )
    if index >= (count := torch.cuda.device_count()):
        raise LoadError(
            f"--device cuda needs GPU {index}, for LOCAL_RANK={index}, and torch finds {count} here"
        )
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def _require_backend(name: str, device: str) -> None:
    """A backend that cannot work would otherwise be blamed on the subject."""
    if name == "shm" and name not in dist.Backend.backend_list:
        try:
            importlib.import_module("rankcheck.shm")
        except ImportError as error:
            raise LoadError(f"shm needs rankcheck in {sys.executable}: {error}") from None
    # As in "cpu:gloo,cuda:nccl".
    for part in name.lower().split(","):
        only_for, _, backend = part.rpartition(":")
        known = [each for each in dist.Backend.backend_list if each != "undefined"]
        if backend not in known:
            raise LoadError(
                f"torch has no backend '{backend}'{suggest(backend, known) or '.'} "
                "One of your own must be registered when the subject is imported."
            )
        if not getattr(dist, f"is_{backend}_available", lambda: True)():
            raise LoadError(f"this torch was built without the backend '{backend}'")
        devices = getattr(dist.Backend, "backend_capability", {}).get(backend) or [device]
        if only_for in ("", device) and device not in devices:
            raise LoadError(f"the backend '{backend}' does not work on --device {device}")
    if ":" in name and f"{device}:" not in name.lower():
        raise LoadError(f"--backend {name} names no backend for --device {device}")


def settle_in(join: Message) -> torch.device:
    """Returns the device for this rank's inputs."""
    device = torch.device("cpu")
    if join["device"] == "cuda":
        device = _take_gpu(int(os.environ["LOCAL_RANK"]))
    _require_backend(join["backend"], device.type)
    return device


def store(join: Message, timeout: datetime.timedelta) -> Store:
    launcher = join["launcher"]
    client = TCPStore(launcher["address"], launcher["port"], is_master=False, timeout=timeout)
    return PrefixStore(launcher["prefix"], client)
