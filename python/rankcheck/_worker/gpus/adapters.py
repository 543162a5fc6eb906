"""The parts of torch that are told of a GPU by name. They are told of the CPU instead."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from ..base import node
from ..base.imports import when_imported

Named = dict[str, Any]


def _adapt(owner: Any, name: str, change: Callable[[Named], None]) -> None:
    """`change` gets a call's arguments by name."""
    real = getattr(owner, name)
    signature = inspect.signature(real)

    @functools.wraps(real)
    def adapted(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        change(bound.arguments)
        return real(*bound.args, **bound.kwargs)

    setattr(owner, name, adapted)


def _device_of(module: torch.nn.Module) -> int | None:
    first = next(module.parameters(), None)
    with torch._C.DisableTorchFunction():
        return None if first is None else node.device_of(first)


def _adapt_mixed_precision() -> None:
    def for_autocast(given: Named) -> None:
        if given["device_type"] == "cuda":
            given.update(device_type="cpu", dtype=given.get("dtype") or torch.float16)

    def for_scaler(given: Named) -> None:
        given["device"] = "cpu"

    _adapt(torch.autocast, "__init__", for_autocast)
    if hasattr(torch.amp, "GradScaler"):
        _adapt(torch.amp.GradScaler, "__init__", for_scaler)
    is_enabled, dtype = torch.is_autocast_cpu_enabled, torch.get_autocast_cpu_dtype
    if hasattr(torch, "get_autocast_dtype"):
        is_enabled = functools.partial(torch.is_autocast_enabled, "cpu")
        dtype = functools.partial(torch.get_autocast_dtype, "cpu")
    vars(torch).update(
        is_autocast_enabled=lambda device_type="cuda": is_enabled(),
        get_autocast_dtype=lambda device_type: dtype(),
        get_autocast_gpu_dtype=dtype,
    )


def _adapt_ddp() -> None:
    real = DistributedDataParallel.__init__

    @functools.wraps(real)
    def init(
        self: Any, module: Any, device_ids: Any = None, output_device: Any = None, *a: Any, **k: Any
    ) -> None:
        gpus, here = [node.checked(each) for each in device_ids or ()], _device_of(module)
        if gpus and here not in (None, gpus[0]):
            place = "the CPU" if here == node.CPU else f"cuda:{here}"
            raise node.DeviceError(f"DDP has device_ids={gpus}, but its module is on {place}")
        with node.assuming(here):
            real(self, module, None, None, *a, **k)
        if gpus:
            self.device_ids, self.output_device = gpus, gpus[0]

    DistributedDataParallel.__init__ = init  # type: ignore[method-assign]
    DistributedDataParallel._passing_sync_batchnorm_handle = lambda *_: None  # type: ignore[method-assign]


def _adapt_mesh(module: ModuleType) -> None:
    if not hasattr(module, "_mesh_resources"):
        return
    asked: list[str] = []

    def for_mesh(given: Named) -> None:
        if given["device_type"] == "cuda":
            given["device_type"], asked[:] = "cpu", ["cuda"]
            if not node.has_chosen:
                node.set_current(node.own)

    def device_type(mesh: Any) -> Any:
        return "cuda" if asked and not node.is_torch_asking() else mesh._device_type

    _adapt(module.DeviceMesh, "__init__", for_mesh)
    if isinstance(getattr(module.DeviceMesh, "device_type", None), property):
        module.DeviceMesh.device_type = property(device_type)


def _adapt_fsdp(module: ModuleType) -> None:
    def for_fsdp(given: Named) -> None:
        gpu = node.checked(given.get("device_id"))
        if not any(each.is_meta for each in given["module"].parameters()):
            given["module"].cuda(gpu)
        given["device_id"] = node.masked(gpu)

    _adapt(module.FullyShardedDataParallel, "__init__", for_fsdp)


compiled: list[bool] = []


@functools.cache
def compile_eagerly() -> None:
    def eagerly(given: Named) -> None:
        compiled[:] = [True]
        given.update(backend="eager", fullgraph=False, mode=None, options=None)

    when_imported("torch._dynamo.config", lambda config: setattr(config, "disable", True))
    _adapt(torch, "compile", eagerly)


# Told when a load puts a tensor on another GPU than the current one.
on_stray_load: list[Callable[[], None]] = []


def _adapt_saving() -> None:
    def location_of(storage: Any) -> str | None:
        device = getattr(getattr(storage, "_untyped_storage", storage), "_rankcheck_device", None)
        return None if device in (None, node.CPU) else f"cuda:{device}"

    def restore(storage: Any, location: str) -> Any:
        if not location.startswith("cuda"):
            return None
        getattr(storage, "_untyped_storage", storage)._rankcheck_device = node.checked(location)
        for tell in on_stray_load if node.checked(location) != node.current() else ():
            tell()
        return storage

    torch.serialization.register_package(5, location_of, restore)


def install() -> None:
    _adapt_mixed_precision()
    _adapt_ddp()
    compile_eagerly()
    _adapt_saving()
    when_imported("torch.distributed.device_mesh", _adapt_mesh)
    when_imported("torch.distributed.fsdp.fully_sharded_data_parallel", _adapt_fsdp)
