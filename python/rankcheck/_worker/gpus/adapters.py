"""The parts of torch that are told of a GPU by name. They are told of the CPU instead."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch

from ..base import node, patches, table

Named = dict[str, Any]

_signature = functools.cache(inspect.signature)


def _adapt(target: str, change: Callable[[Named], None]) -> None:
    """`change` gets a call's arguments by name."""

    def adapted(real: Any, /, *args: Any, **kwargs: Any) -> Any:
        bound = _signature(real).bind(*args, **kwargs)
        change(bound.arguments)
        return real(*bound.args, **bound.kwargs)

    patches.wrap(target, adapted)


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

    _adapt("torch.autocast.__init__", for_autocast)
    _adapt("torch.amp.GradScaler.__init__", for_scaler)
    is_enabled, dtype = torch.is_autocast_cpu_enabled, torch.get_autocast_cpu_dtype
    if hasattr(torch, "get_autocast_dtype"):
        is_enabled = functools.partial(torch.is_autocast_enabled, "cpu")
        dtype = functools.partial(torch.get_autocast_dtype, "cpu")
    patches.put(
        "torch",
        {
            "is_autocast_enabled": lambda device_type="cuda": is_enabled(),
            "get_autocast_dtype": lambda device_type: dtype(),
            "get_autocast_gpu_dtype": dtype,
        },
    )


def _init_ddp(
    real: Any,
    self: Any,
    module: Any,
    device_ids: Any = None,
    output_device: Any = None,
    *a: Any,
    **k: Any,
) -> None:
    gpus, here = [node.checked(each) for each in device_ids or ()], _device_of(module)
    if gpus and here not in (None, gpus[0]):
        place = "the CPU" if here == node.CPU else f"cuda:{here}"
        raise node.DeviceError(f"DDP has device_ids={gpus}, but its module is on {place}")
    with node.assuming(here):
        real(self, module, None, None, *a, **k)
    if gpus:
        self.device_ids, self.output_device = gpus, gpus[0]
        # Torch 2.0 would look for that stream among the GPUs that it sees, which are none.
        self.use_side_stream_for_tensor_copies = False


def _adapt_mesh() -> None:
    asked: list[str] = []

    def for_mesh(given: Named) -> None:
        if given["device_type"] == "cuda":
            given["device_type"], asked[:] = "cpu", ["cuda"]
            if not node.has_chosen:
                node.set_current(node.own)

    def as_asked(real: Any) -> Any:
        if not isinstance(real, property):
            return real
        return property(
            lambda mesh: "cuda" if asked and not node.is_torch_asking() else real.__get__(mesh)
        )

    _adapt(f"{table.MESH}.DeviceMesh.__init__", for_mesh)
    patches.change(f"{table.MESH}.DeviceMesh.device_type", as_asked)


def _for_fsdp(given: Named) -> None:
    gpu = node.checked(given.get("device_id"))
    if not any(each.is_meta for each in given["module"].parameters()):
        given["module"].cuda(gpu)
    given["device_id"] = node.masked(gpu)


compiled: list[bool] = []


@functools.cache
def compile_eagerly() -> None:
    def eagerly(given: Named) -> None:
        compiled[:] = [True]
        given.update(backend="eager", fullgraph=False, mode=None, options=None)

    patches.put("torch._dynamo.config", {"disable": True})
    _adapt("torch.compile", eagerly)


# Told when a load puts a tensor on another GPU than the current one.
on_stray_load: list[Callable[[], None]] = []


def _adapt_saving() -> None:
    def notes_on(storage: Any) -> Named:
        return node.notes_on(getattr(storage, "_untyped_storage", storage))

    def location_of(storage: Any) -> str | None:
        device = notes_on(storage).get(node.DEVICE)
        return None if device in (None, node.CPU) else f"cuda:{device}"

    def restore(storage: Any, location: str) -> Any:
        if not location.startswith("cuda"):
            return None
        notes_on(storage)[node.DEVICE] = node.checked(location)
        for tell in on_stray_load if node.checked(location) != node.current() else ():
            tell()
        return storage

    torch.serialization.register_package(5, location_of, restore)


def install() -> None:
    _adapt_mixed_precision()
    patches.wrap(f"{table.DDP}.__init__", _init_ddp)
    patches.put(table.DDP, {"_passing_sync_batchnorm_handle": lambda *_: None})
    compile_eagerly()
    _adapt_saving()
    _adapt_mesh()
    _adapt(f"{table.FSDP}.FullyShardedDataParallel.__init__", _for_fsdp)
