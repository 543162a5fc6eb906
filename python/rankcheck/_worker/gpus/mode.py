"""Runs each of torch's functions on the CPU, and passes devices from arguments to results."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.utils import _device

from ..base import node, patches, where
from ..base.node import CPU
from . import batch_norm, generators, legacy

Args = tuple[Any, ...]
Named = dict[str, Any]

_ALIASING = (torch.as_tensor, torch.asarray)
_PARSE_TO = torch._C._nn._parse_to


def _is_device(value: Any) -> bool:
    return isinstance(value, (str, torch.device)) or type(value) is int


def _is_gpu(value: Any) -> bool:
    return type(value) is int or (_is_device(value) and str(value).startswith("cuda"))


def needs_gpu(func: Any, args: Args, kwargs: Named) -> bool:
    if func in (Tensor.cuda, Tensor.pin_memory) or kwargs.get("pin_memory"):
        return True
    if func is Tensor.type:
        return "cuda" in legacy.name_of(args[1] if args[1:] else kwargs.get("dtype"))
    if func is torch.device:
        return bool(args) and type(args[0]) is int
    named = args[1:2] if func is Tensor.to else args[:1] if func is _PARSE_TO else ()
    return any(map(_is_gpu, (*named, kwargs.get("device"))))


def _inherited(values: Iterable[Any], so_far: int | None = CPU) -> int | None:
    """The first GPU among the tensors; or else the CPU, if all are known to be there."""
    for value in values:
        if isinstance(value, Tensor):
            device = node.device_of(value)
        elif type(value) in (list, tuple) and value and isinstance(value[0], (Tensor, list)):
            device = _inherited(value)
        else:
            continue
        if device is None:
            so_far = None
        elif device != CPU:
            return device
    return so_far


def _placed(result: Any, device: int | None) -> Any:
    """A result that shares an argument's memory keeps its device."""
    if device is not None:
        for each in result if isinstance(result, (list, tuple)) else (result,):
            if not isinstance(each, Tensor):
                break
            node.last_question = None
            if node.device_of(each) is None:
                node.put(each, device)
    return result


def _moved(source: Any, result: Tensor, device: int | None) -> Tensor:
    """`result` is `source` as torch converted it on the CPU, which may be no copy."""
    here = node.device_of(source) if isinstance(source, Tensor) else CPU
    if isinstance(source, Tensor) and result is not source:
        node.put(result, here if device is None and here != CPU else device)
    elif device is None:
        node.put(result, None if here == CPU else here)
    elif here == device:
        node.put(result, device)
    elif here is not None or device != node.current():
        result = result.clone()
        node.put(result, device)
    return result


def _to(func: Any, args: Args, kwargs: Named) -> Any:
    source, *rest = args
    given = kwargs.get("device", rest[0] if rest else None)
    if isinstance(given, Tensor) and not given.is_meta:
        return _moved(source, func(*args, **kwargs), node.device_of(given))
    if not _is_device(given) or node.is_elsewhere(given):
        return _placed(func(*args, **kwargs), node.device_of(source))
    device = node.meant_by(given)
    if "device" in kwargs:
        return _moved(source, func(*args, **{**kwargs, "device": "cpu"}), device)
    return _moved(source, func(source, "cpu", *rest[1:], **kwargs), device)


def _cuda(func: Any, args: Args, kwargs: Named) -> Any:
    gpu = node.checked(kwargs.get("device", args[1] if args[1:] else None))
    memory_format = kwargs.get("memory_format", torch.preserve_format)
    return _moved(args[0], args[0].to("cpu", memory_format=memory_format), gpu)


def _type(func: Any, args: Args, kwargs: Named) -> Any:
    source, wanted = args[0], args[1] if args[1:] else kwargs.get("dtype")
    if wanted is None:
        return func(source).replace("torch.", "torch.cuda." if _shown(source) != CPU else "torch.")
    if not (name := legacy.name_of(wanted)):
        return _placed(func(*args, **kwargs), node.device_of(source))
    here = _shown(source)
    device = CPU if "cuda" not in name else here if here != CPU else node.current()
    result = func(source, name.replace(".cuda", ""))
    return _moved(source, result, None if device == CPU and node.is_torch_asking() else device)


def _shown(tensor: Tensor) -> int:
    """A tensor of unknown device is most likely on this rank's GPU."""
    if not tensor.is_cpu or node.is_torch_asking():
        return CPU
    device = node.device_of(tensor)
    return node.current() if device is None else device


def _device_of(func: Any, args: Args, kwargs: Named) -> Any:
    if (gpu := _shown(args[0])) != CPU:
        return torch.device("cuda", gpu)
    device = node.device_of(args[0]) if args[0].is_cpu else None
    return func(*args) if device is None else node.masked(device)


def _naming(func: Any, args: Args, kwargs: Named) -> Any:
    """For functions that only read a device's name. A bare number needs a real GPU."""
    if args and type(args[0]) is int:
        args = (f"cuda:{args[0]}", *args[1:])
    if type(kwargs.get("device")) is int:
        kwargs = {**kwargs, "device": f"cuda:{kwargs['device']}"}
    return func(*args, **kwargs)


_SPECIAL: dict[Any, Callable[[Any, Args, Named], Any]] = {
    Tensor.to: _to,
    Tensor.cuda: _cuda,
    Tensor.cpu: lambda func, args, kwargs: _moved(args[0], func(*args, **kwargs), CPU),
    Tensor.type: _type,
    Tensor.type_as: _to,
    Tensor.device.__get__: _device_of,
    Tensor.is_cuda.__get__: lambda func, args, _: _shown(args[0]) != CPU,  # type: ignore[attr-defined]
    Tensor.is_cpu.__get__: lambda func, args, _: func(*args) and _shown(args[0]) == CPU,  # type: ignore[attr-defined]
    Tensor.get_device: lambda func, args, _: _shown(args[0]),
    Tensor.pin_memory: lambda func, args, _: _placed(args[0].clone(), CPU),
    torch.device: _naming,
    _PARSE_TO: _naming,
}


@functools.cache
def _is_factory(func: Any) -> bool:
    return func in _device._device_constructors()


def _is_extension(func: Any, error: RuntimeError) -> bool:
    """Whether compiled code that another library has registered as an operator raised this."""
    namespace = str(getattr(func, "__module__", "")).partition("torch._ops.")[2]
    is_torchs = not namespace or namespace in ("aten", "prims") or "c10d" in namespace
    return not is_torchs and where.origin(error)[0].f_globals["__name__"] == "torch._ops"


def _run(func: Any, args: Args, kwargs: Named) -> Any:
    given = kwargs.get("device")
    is_factory = _is_factory(func)
    if given is None and is_factory:
        given = getattr(_device, "CURRENT_DEVICE", None)  # Torch 2.0 does not keep it.
    if given is not None and (not _is_device(given) or node.is_elsewhere(given)):
        return func(*args, **kwargs)
    if kwargs.get("pin_memory"):
        kwargs = {**kwargs, "pin_memory": False}
    if given is not None:
        device, kwargs = node.meant_by(given), {**kwargs, "device": "cpu"}
        if func in _ALIASING and args:
            return _moved(args[0], func(*args, **kwargs), device)
    elif is_factory:
        copies = func in (torch.tensor, *_ALIASING) and args and isinstance(args[0], Tensor)
        device = node.device_of(args[0]) if copies else CPU
    else:
        device = _inherited((*args, *kwargs.values()) if kwargs else args)
    if device == CPU:
        return _placed(func(*args, **kwargs), CPU)
    func = batch_norm.KERNELS.get(func, func)
    try:
        if device is not None and generators.draws(func):
            with generators.on_gpu():
                return _placed(func(*args, **kwargs), device)
        return _placed(func(*args, **kwargs), device)
    except RuntimeError as error:
        if isinstance(error, NotImplementedError) or _is_extension(func, error):
            error.needs_gpu = getattr(func, "__name__", str(func))  # type: ignore[attr-defined]
        raise


class Pretending(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _SPECIAL.get(func, _run)(func, args, kwargs or {})


class _Engine:
    """Torch leaves a mode while it handles `backward`, and backward functions need this one."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        stack = torch.overrides._get_current_function_mode_stack()
        if any(isinstance(each, Pretending) for each in stack):
            return self._engine.run_backward(*args, **kwargs)
        with Pretending():
            return self._engine.run_backward(*args, **kwargs)


def _run_pretending(run: Any, thread: threading.Thread) -> None:
    with Pretending():
        run(thread)


def install() -> None:
    Pretending().__enter__()
    patches.change("torch.autograd.Variable._execution_engine", _Engine)
    patches.wrap("threading.Thread._bootstrap_inner", _run_pretending)
