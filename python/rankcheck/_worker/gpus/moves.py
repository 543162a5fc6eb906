"""The functions that move a tensor to a device, or show where it is."""

from __future__ import annotations

import collections
import functools
from typing import Any

import torch
from torch import Tensor

from ..base import node, patches
from ..base.node import CPU
from ..c10d import calls
from . import legacy, mixing, mode, places
from .mode import Args, Named
from .operators import tensors_in

_PARSE_TO = torch._C._nn._parse_to
_COPY = {"copy": True}
_gpu = functools.cache(functools.partial(torch.device, "cuda"))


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


def _move(source: Any, device: int, func: Any, args: Args, kwargs: Named) -> Any:
    """`func` converts `source` on the CPU, which may be no copy."""
    is_tensor = isinstance(source, Tensor)
    here = places.shown(source) if is_tensor else CPU
    is_wrapper = is_tensor and type(source) not in places.PLAIN
    before = node.thread.moving_to
    node.thread.moving_to = device if is_wrapper and here != device else before
    try:
        result = mode.run_on(max(here, device), func, args, kwargs, is_wrapper)
        is_shared = not is_tensor or node.notes_of(result) is node.notes_of(source)
        if here != device and is_shared:
            result = mode.run_on(max(here, device), Tensor.to, (result, "cpu"), _COPY, is_wrapper)
    finally:
        node.thread.moving_to = before
    if here != device:
        places.note_crossing(result, here, device)
        if not kwargs.get("non_blocking") and not any(each is True for each in args[1:4]):
            calls.wait_for_stream()
        elif device == CPU:
            node.notes_of(result)["is_pinned"] = True
    if here != device or not is_shared or not is_tensor:
        places.put(result, device)
    return result


def _to(func: Any, args: Args, kwargs: Named) -> Any:
    source, *rest = args
    given = kwargs.get("device", rest[0] if rest else kwargs.get("other"))
    if isinstance(given, Tensor):
        device = places.shown(given) if given.is_cpu else None
    elif _is_device(given):
        if (device := node.meant_by(given)) is not None and "device" in kwargs:
            kwargs = {**kwargs, "device": "cpu"}
        elif device is not None:
            args = (source, "cpu", *rest[1:])
    else:
        return mode.compute(func, args, kwargs)
    if device is None:
        return mode.run_on(places.shown(source), func, args, kwargs)
    if len(args) == 2 and not kwargs and _is_device(given) and device == places.known(source):
        return source
    return _move(source, device, func, args, kwargs)


def _cuda(func: Any, args: Args, kwargs: Named) -> Any:
    given = {**dict(zip(("device", "non_blocking"), args[1:], strict=False)), **kwargs}
    gpu = node.checked(given.pop("device", None))
    return _move(args[0], gpu, Tensor.to, (args[0], "cpu"), given)


def _type(func: Any, args: Args, kwargs: Named) -> Any:
    source, wanted = args[0], args[1] if args[1:] else kwargs.get("dtype")
    here = places.shown(source)
    if wanted is None:
        return func(source).replace("torch.", "torch." if here == CPU else "torch.cuda.")
    if not (name := legacy.name_of(wanted)):
        return mode.compute(func, args, kwargs)
    device = CPU if "cuda" not in name else node.checked(None) if here == CPU else here
    return _move(source, device, func, (source, name.replace(".cuda", "")), {})


def _convert(func: Any, args: Args, kwargs: Named) -> Any:
    """For those that take data, and leave a tensor where it is unless they are told otherwise."""
    source = args[0] if args else kwargs.get("data", kwargs.get("obj"))
    if func is torch.as_tensor and args[2:]:
        args, kwargs = args[:2], {**kwargs, "device": args[2]}
    given = kwargs.get("device")
    given = mode.default_device() if given is None else given
    if given is not None:
        device = node.meant_by(given)
    elif isinstance(source, Tensor):
        device = places.shown(source) if source.is_cpu else None
    else:
        device = CPU
    if device is None:
        return func(*args, **{**kwargs, "device": given})
    if isinstance(source, list | tuple) and mixing.leading_device(source[:1]) not in (None, CPU):
        calls.wait_for_stream()
    is_pinned, needs_grad = kwargs.get("pin_memory"), kwargs.get("requires_grad")
    kwargs = {k: v for k, v in kwargs.items() if k not in ("pin_memory", "requires_grad")}
    result = _move(source, device, func, args, {**kwargs, "device": "cpu"})
    if is_pinned:
        node.notes_of(result)["is_pinned"] = True
    return result.requires_grad_() if needs_grad else result


def _make_sparse(func: Any, args: Args, kwargs: Named) -> Any:
    given = kwargs.get("device")
    device = mixing.leading_device(args, kwargs) if given is None else node.meant_by(given)
    device = CPU if device is None and given is None else device
    named = given if device is None else node.name_of(device)
    return mode.compute(func, args, {**kwargs, "device": named})


def _pin(func: Any, args: Args, kwargs: Named) -> Any:
    if places.known(args[0]) not in (None, CPU):
        raise RuntimeError("cannot pin a tensor that is on a GPU: only CPU tensors can be pinned")
    if "is_pinned" in node.notes_of(args[0]):
        return args[0]
    places.put(pinned := args[0].clone(), CPU)
    node.notes_of(pinned)["is_pinned"] = True
    return pinned


def _numpy(func: Any, args: Args, kwargs: Named) -> Any:
    if (device := places.known(args[0])) is None or device == CPU:
        return func(*args, **kwargs)
    if not kwargs.get("force"):
        name = node.name_of(device)
        raise TypeError(f"can't convert {name} device type tensor to numpy; call .cpu() first")
    calls.wait_for_stream()
    return func(*args, **kwargs).copy()


def _device(func: Any, args: Args, kwargs: Named) -> Any:
    return func(*args) if (device := places.shown(args[0])) == CPU else _gpu(device)


def _gradient(func: Any, args: Args, kwargs: Named) -> Any:
    gradient = func(*args)
    if gradient is not None:
        places.settle(gradient, places.shown(args[0]))
    return gradient


def _storage(func: Any, args: Args, kwargs: Named) -> Any:
    places.settle(args[0], device := places.shown(args[0]))
    storage = func(*args)
    if args[0].is_cpu:
        node.notes_on(storage)[node.DEVICE] = device
    return storage


def _naming(func: Any, args: Args, kwargs: Named) -> Any:
    """For functions that only read a device's name. A bare number needs a real GPU."""
    if args and type(args[0]) is int:
        args = (f"cuda:{args[0]}", *args[1:])
    elif args and isinstance(args[0], Tensor) and args[0].is_cpu:
        args = (node.name_of(places.shown(args[0])), args[0].dtype, *args[1:])
    if type(kwargs.get("device")) is int:
        kwargs = {**kwargs, "device": f"cuda:{kwargs['device']}"}
    return func(*args, **kwargs)


def _make_wrapper(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    device = args[7] if args[7:] else kwargs.get("device")
    if (meant := None if device is None else node.meant_by(device)) is not None and args[7:]:
        args = (*args[:7], "cpu", *args[8:])
    elif meant is not None:
        kwargs["device"] = "cpu"
    with torch._C.DisableTorchFunction():
        wrapper = real(*args, **kwargs)
        if meant is not None:
            node.notes_on(wrapper.untyped_storage())[node.DEVICE] = meant
    return wrapper


def _group_by_device(real: Any, lists: Any, with_indices: bool = False) -> Any:
    rows = collections.defaultdict(list)
    for index, first in enumerate(lists[0]):
        rows[first.device].append(index)
    if len(rows) == 1:
        groups = real(lists, with_indices).items()
        return {(lists[0][0].device, dtype): group for (_, dtype), group in groups}
    grouped = {}
    for device, indices in rows.items():
        own = [[each[index] for index in indices] if each else [] for each in lists]
        for (_, dtype), (tensors, within) in real(own, with_indices).items():
            grouped[device, dtype] = tensors, [indices[each] for each in within]
    return grouped or real(lists, with_indices)


def _with_lengths(func: Any, args: Args, kwargs: Named) -> Any:
    """The lengths of packed sequences stay on the CPU."""
    if places.known(args[1]) not in (None, CPU):
        raise RuntimeError("'lengths' argument should be a 1D CPU int64 tensor, but it is on a GPU")
    data, lengths = mode.compute(func, args, kwargs)
    places.put(lengths, CPU)
    return data, lengths


def _set_gradient(func: Any, args: Args, kwargs: Named) -> Any:
    devices = [*map(places.known, tensors_in(args))]
    if len(set(devices)) > 1 and None not in devices:
        own, given = (node.name_of(each or 0) for each in devices)
        raise RuntimeError(f"attempting to assign a gradient on {given} to a tensor on {own}")
    return func(*args)


def install() -> None:
    tensor: Any = Tensor
    mode.handlers.update(
        {
            tensor.to: _to,
            tensor.type_as: _to,
            tensor.cuda: _cuda,
            tensor.cpu: lambda func, args, kwargs: _move(args[0], CPU, func, args, kwargs),
            tensor.type: _type,
            **dict.fromkeys((torch.tensor, torch.as_tensor, torch.asarray), _convert),
            **dict.fromkeys((torch.sparse_coo_tensor, torch.sparse_csr_tensor), _make_sparse),
            tensor.pin_memory: _pin,
            tensor.is_pinned: lambda func, args, _: "is_pinned" in node.notes_of(args[0]),
            **dict.fromkeys((tensor.numpy, tensor.__array__), _numpy),
            tensor.device.__get__: _device,
            tensor.is_cuda.__get__: lambda func, args, _: places.shown(args[0]) != CPU,
            tensor.is_cpu.__get__: lambda func, args, _: (
                func(*args) and places.shown(args[0]) == CPU
            ),
            tensor.get_device: lambda func, args, _: places.shown(args[0]),
            **dict.fromkeys((tensor.grad.__get__, tensor._grad.__get__), _gradient),
            tensor.grad.__set__: _set_gradient,
            tensor.untyped_storage: _storage,
            **dict.fromkeys(
                (torch._pack_padded_sequence, torch._pad_packed_sequence), _with_lengths
            ),
            **dict.fromkeys((torch.device, _PARSE_TO), _naming),
        }
    )
    patches.wrap("torch.Tensor._make_wrapper_subclass", _make_wrapper)
    patches.wrap("torch._C._group_tensors_by_device_and_dtype", _group_by_device)
    patches.put("torch.Tensor", {"record_stream": lambda *_, **__: None})
