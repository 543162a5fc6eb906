"""The parts of torch that would compile for a GPU, or hand one's name to compiled code."""

from __future__ import annotations

import functools
import inspect
from typing import Any

from ..base import node, patches, table

compiled: list[bool] = []


def _compile(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    compiled[:] = [True]
    bound = inspect.signature(real).bind(*args, **kwargs)
    bound.arguments.update(backend="eager", fullgraph=False, mode=None, options=None)
    return real(*bound.args, **bound.kwargs)


@functools.cache
def compile_eagerly() -> None:
    patches.put("torch._dynamo.config", {"disable": True})
    patches.wrap("torch.compile", _compile)


def _init_ddp(real: Any, ddp: Any, module: Any, device_ids: Any = None, *a: Any, **k: Any) -> None:
    """On real GPUs this would show only in the first forward, as tensors on two of them."""
    gpus, first = [*map(node.checked, device_ids or ())], next(module.parameters(), None)
    if gpus and first is not None and first.is_cuda and first.get_device() != gpus[0]:
        raise node.DeviceError(f"DDP has device_ids={gpus}, but its module is on {first.device}")
    real(ddp, module, device_ids, *a, **k)


def _init_profile(real: Any, /, *args: Any, **kwargs: Any) -> None:
    inspect.signature(real).bind(*args, **kwargs)  # It raises for one that this torch lacks.
    for_gpus = ("use_cuda", "use_device", "use_cpu", "activity_filters")
    real(*args, **{name: value for name, value in kwargs.items() if name not in for_gpus})


def install() -> None:
    compile_eagerly()
    patches.wrap(f"{table.DDP}.__init__", _init_ddp)
    patches.wrap("torch.autograd.profiler.profile.__init__", _init_profile)
    patches.wrap("torch.futures.Future.__init__", lambda real, future, devices=None: real(future))
