"""Storages on pretended GPUs, on which torch's saving, loading and copying rest."""

from __future__ import annotations

from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing import reductions

from ..base import node, patches
from ..base.node import CPU, DEVICE
from ..c10d import calls
from . import graphs, places

# Told when a load puts a tensor on another GPU than the current one.
on_stray_load: list[Callable[[], None]] = []

_STORAGE = "torch.UntypedStorage"


def _new(real: Any, sort: Any, /, *args: Any, **kwargs: Any) -> Any:
    device = None if kwargs.get("device") is None else node.meant_by(kwargs["device"])
    if device in (None, CPU):
        return real(sort, *args, **kwargs)
    storage = real(sort, *args)
    node.notes_on(storage)[DEVICE] = device
    return storage


def _at_address(real: Any, address: int, device: Any, size: int) -> Any:
    if (meant := node.meant_by(device)) is None:
        return real(address, device, size)
    storage = real(address, torch.device("cpu"), size)
    node.notes_on(storage)[DEVICE] = meant
    return storage


def _device(real: Any) -> property:
    def shown(storage: Any) -> Any:
        device = real.__get__(storage)
        if device.type != "cpu" or not torch._C._is_torch_function_mode_enabled():
            return device
        return torch.device(node.name_of(node.notes_on(storage).setdefault(DEVICE, CPU)))

    return property(shown)


def _resize(real: Any, storage: Any, size: int) -> Any:
    graphs.repeat_on_replay(lambda: real(storage, size))
    return real(storage, size)


def _copy(real: Any, storage: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
    if storage.device != getattr(source, "device", None) and not any((*args, *kwargs.values())):
        calls.wait_for_stream()
    return real(storage, source, *args, **kwargs)


def _note_load(storage: Any, location: str) -> None:
    """It gives no storage, so torch goes on to its own way of restoring one."""
    if location.startswith("cuda") and node.checked(location) != node.current():
        for tell in on_stray_load:
            tell()


def _rebuilt(device: int, rebuild: Any, args: Any) -> torch.Tensor:
    tensor: torch.Tensor = rebuild(*args)
    with torch._C.DisableTorchFunction():
        places.put(tensor, device)
    return tensor


def _share(tensor: torch.Tensor) -> Any:
    """Processes share a GPU's memory as they do the CPU's."""
    with torch._C.DisableTorchFunction():
        device, reduced = places.shown(tensor), reductions.reduce_tensor(tensor)
    return reduced if device == CPU else (_rebuilt, (device, *reduced))


def install() -> None:
    patches.wrap(f"{_STORAGE}.__new__", _new)
    patches.wrap("torch._C._construct_storage_from_data_pointer", _at_address)
    patches.change(f"{_STORAGE}.device", _device)
    patches.wrap(f"{_STORAGE}.resize_", _resize)
    patches.wrap(f"{_STORAGE}.copy_", _copy)
    torch.serialization.register_package(5, lambda storage: None, _note_load)
    for sort in places.PLAIN:
        ForkingPickler.register(sort, _share)
