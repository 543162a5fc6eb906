"""Sees each call of torch's, runs it on the CPU, and passes its arguments' device to its results.

Torch leaves a mode while that handles a call. We enter it again wherever the call may come back to
Python, so that a function's body, a subclass such as DTensor, a hook and a backward see GPUs too.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import _get_current_function_mode_stack
from torch.utils import _device

from ..base import node
from ..base.node import CPU, thread
from ..c10d import calls
from . import autocast, generators, limits, mixing, places
from .operators import Operators, adopt_cuda_kernels, wraps_tensors
from .places import PLAIN

Args = tuple[Any, ...]
Named = dict[str, Any]
Handler = Callable[[Any, Args, Named], Any]

# Others add their own, for the functions that move a tensor or show its device.
handlers: dict[Any, Handler] = {}
of_operators: dict[str, Handler] = {}  # by "namespace::name", for those that may not exist yet

_SEVERAL = -2  # in place of a device
_SKIP = getattr(torch._C, "_skip_one_hop_torch_function", None)
_WRITTEN_IN_PYTHON = (FunctionType, getattr(torch._ops, "HigherOrderOperator", FunctionType))
_NO_HANDLER = torch._C._disabled_torch_function_impl
_push, _pop = torch._C._push_on_torch_function_stack, torch._C._pop_torch_function_stack

# These make no tensor and read no values.
_INERT = """size dim ndimension numel nelement stride storage_offset element_size data_ptr __len__
__hash__ is_contiguous is_floating_point is_complex is_inference requires_grad_ _is_view device
_set_grad_enabled _has_compatible_shallow_copy_type is_same_size result_type __set__ __delete__"""
# The host has to wait for what these give, or for its size.
_READING = """item tolist __bool__ __int__ __float__ __index__ __complex__ is_nonzero equal allclose
nonzero argwhere masked_select unique unique_consecutive _unique2 bincount _local_scalar_dense
__repr__ __format__ __contains__ repeat_interleave"""
_GIVING_TENSORS = "data T mT H mH real imag"


class _Entered(threading.local):
    call: tuple[Any, int] | None = None  # the innermost one for which the mode is on again


_entered = _Entered()


@contextlib.contextmanager
def resumed() -> Iterator[None]:
    """For Python that compiled code calls back."""
    is_off = _MODE not in _get_current_function_mode_stack()
    before, _entered.call = _entered.call, None
    try:
        with _MODE if is_off else contextlib.nullcontext():
            yield
    finally:
        _entered.call = before


class _Resuming(Operators):
    """For a torch that cannot skip a mode once: turns ours on once the call has passed it."""

    is_on = False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_wrapped = any(map(wraps_tensors, types))
        if not is_wrapped and not (mixing.is_foreign(op) and hasattr(op, "_handle")):
            return op(*args, **(kwargs or {}))
        if not self.is_on:
            self.is_on = True
            _push(_MODE)
        if is_wrapped:
            return NotImplemented
        return torch._C._dispatch_call_boxed(op._handle, *args, **(kwargs or {}))  # past the mode


def _call_seeing_gpus(func: Any, args: Args, kwargs: Named) -> Any:
    if _SKIP is None:
        with _Resuming() as resuming:
            try:
                return func(*args, **kwargs)
            finally:
                if resuming.is_on:
                    _pop()
    this, before = (func, id(args[0]) if args else 0), _entered.call
    if this == before:  # It asks for the mode twice, as a method that calls its base's does.
        return func(*args, **kwargs)
    _entered.call = this
    _push(_MODE)
    try:
        return _SKIP(func, (), args, kwargs)
    finally:
        _pop()
        _entered.call = before


def _survey(values: Any, device: int | None, wrappers: list[Tensor]) -> int | None:
    """The one device of the tensors, with that found so far. Adds those that are not plain."""
    for value in values:
        if type(value) in PLAIN:
            own = places.known(value)
        elif type(value) is tuple or type(value) is list:
            if value and type(value[0]) is not float:
                device = _survey(value, device, wrappers)
            continue
        elif type(value) is not int and isinstance(value, Tensor):
            wrappers.append(value)
            own = places.known(value)
        else:
            continue
        if own is None:
            device = _SEVERAL if value.is_cpu else device
        elif own != device:
            device = own if device is None else _SEVERAL
    return device


def run_on(device: int, func: Any, args: Args, kwargs: Named, calls_back: bool = True) -> Any:
    """Calls `func` as a call on that device. Its results get no note here."""
    before, thread.in_call = thread.in_call, device
    limits.asker = None
    call = _call_seeing_gpus if calls_back else _plainly
    try:
        if not autocast.is_on_anywhere():
            return call(func, args, kwargs)
        with autocast.as_on(device):
            return call(func, args, kwargs)
    except RuntimeError as error:
        if device == CPU:
            raise
        return limits.do_without(func, args, kwargs, error)
    finally:
        thread.in_call = before


def _from_operator(func: Any, given: Any) -> bool:
    """Whether C++ may have said "cpu" for a GPU, as it does when it passes on a tensor's device."""
    is_inside = thread.in_call is not None and thread.moving_to is None
    return is_inside and mixing.is_operator(func) and str(given) == "cpu"


def compute(
    func: Any, args: Args, kwargs: Named, calls_back: bool = False, draws: bool = False
) -> Any:
    wrappers: list[Tensor] = []
    device = _survey(args, None, wrappers)
    is_pinned = is_named = False
    if kwargs:
        given = kwargs.get("device")
        if given is None or _from_operator(func, given):
            device = _survey(kwargs.values(), device, wrappers)
            device = thread.in_call if device is None and given is not None else device
        elif (device := node.meant_by(given)) is not None:
            kwargs, is_named = {**kwargs, "device": "cpu"}, True
        if is_pinned := bool(kwargs.get("pin_memory")):
            kwargs, is_named = {**kwargs, "pin_memory": False}, True
    calls_back = calls_back or bool(wrappers)
    if device is None:  # It has no tensor with memory, as one that reads a file has not.
        result = _call_seeing_gpus(func, args, kwargs) if calls_back else func(*args, **kwargs)
        places.settle(result, CPU if thread.in_call is None else thread.in_call)
        return result
    if device == _SEVERAL:
        device, func = mixing.prepare(func, args, kwargs)
        if device is None:
            return func(*args, **kwargs)
    if draws:
        with generators.drawing(device, args, kwargs):
            result = run_on(device, func, args, kwargs, calls_back)
    else:
        result = run_on(device, func, args, kwargs, calls_back)
    if is_named and isinstance(result, Tensor):
        # Python that C++ has called on the way may have been told "cpu", and have believed it.
        places.put(result, device)
        if is_pinned:
            node.notes_of(result)["is_pinned"] = True
    else:
        places.settle(result, device)
    return result


def default_device() -> Any:
    return getattr(_device, "CURRENT_DEVICE", None)  # Torch 2.0 does not keep it.


def _make(func: Any, args: Args, kwargs: Named, draws: bool) -> Any:
    """A tensor among the arguments of these is only a size or a value."""
    if kwargs.get("device") is None and kwargs.get("out") is None:
        kwargs = {**kwargs, "device": default_device() or "cpu"}
    return compute(func, args, kwargs, draws=draws)


def _read(func: Any, args: Args, kwargs: Named) -> Any:
    if args and isinstance(args[0], Tensor) and places.shown(args[0]) != CPU:
        calls.wait_for_stream()
    if func is Tensor.item and type(args[0]) is Tensor:  # An optimizer asks it of each count.
        return func(*args)
    return compute(func, args, kwargs, type(func) is FunctionType)


def _index(func: Any, args: Args, kwargs: Named) -> Any:
    """The host has to learn how many entries a mask picks."""
    for each in args[1] if type(args[1]) is tuple else args[1:2]:
        if type(each) is Tensor and each.dtype is torch.bool:
            return _read(func, args, kwargs)
    return compute(func, args, kwargs)


def _plainly(func: Any, args: Args, kwargs: Named) -> Any:
    return func(*args, **kwargs)


def _look_inside(func: Any, args: Args, kwargs: Named) -> Any:
    """A function that is written in Python comes to us again, call by call."""
    if _entered.call == (func, id(args[0]) if args else 0):
        return compute(func, args, kwargs)
    return _call_seeing_gpus(func, args, kwargs)


def _handler_of(func: Any) -> Handler:
    name = mixing.name_of(func)
    draws = bool(generators.may_draw(name))
    if mixing.is_operator(func) and (own := "::".join(str(func).split(".")[:2])) in of_operators:
        return of_operators[own]
    if name == "__get__":
        owner = getattr(func.__self__, "__name__", "")
        return compute if owner in _GIVING_TENSORS.split() else _plainly
    if name in _INERT.split():
        return _plainly
    if name == "__getitem__":
        return _index
    if name in _READING.split():
        return _read
    if isinstance(func, _WRITTEN_IN_PYTHON) and _SKIP:
        return _look_inside
    if func in _device._device_constructors():
        return functools.partial(_make, draws=draws)
    if calls_back := mixing.is_foreign(func):
        adopt_cuda_kernels(func)
    if draws or calls_back:
        return functools.partial(compute, calls_back=calls_back, draws=draws)
    return compute


@functools.cache
def _has_own_handler(sort: Any) -> bool:
    return sort is not Tensor and sort.__torch_function__ is not _NO_HANDLER


class Pretending(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for sort in types:
            # A subclass goes first. It then makes its calls with the mode on.
            if sort is not Tensor and _has_own_handler(sort) and _subclasses_have_a_say():
                return NotImplemented
        try:
            handler = handlers[func]
        except KeyError:
            handler = handlers[func] = _handler_of(func)
        return handler(func, args, kwargs or {})


_subclasses_have_a_say = torch._C._is_torch_function_enabled
_MODE = Pretending()


def install() -> None:
    _MODE.__enter__()
