"""Triton's kernels, run by its own interpreter."""

from __future__ import annotations

import functools
import importlib
import inspect
import types
from typing import Any

import torch

from ...base import node, patches, table
from .. import cuda, graphs, mixing
from ..operators import tensors_in
from .standing_in import standing_in

# The functions of libdevice that torch has under another name. It has most under the same.
_TORCHS_NAMES = {"llrint": "round", "rint": "round", "nearbyint": "round", "isfinited": "isfinite"}


@functools.cache
def _interpreter() -> Any:
    module = importlib.import_module("triton.runtime.interpreter")
    for name in ("unary_op", "binary_op", "ternary_op", "create_dot", "create_rsqrt"):
        patches.wrap(f"{table.INTERPRETER}.InterpreterBuilder.{name}", _in_float32)
    patches.wrap(f"{table.INTERPRETER}.InterpreterBuilder.cast_impl", _cast)
    patches.wrap(f"{table.INTERPRETER}.ReduceScanOpInterface.apply", _reduce)
    return module


# The interpreter keeps bfloat16 as integers, and would compute with those.
def _is_bfloat16(handle: Any) -> bool:
    return isinstance(handle, _interpreter().TensorHandle) and handle.dtype.scalar.is_bf16()


def _as_tensor(handle: Any) -> torch.Tensor:
    if _is_bfloat16(handle):
        return torch.from_numpy(handle.data.view("int16").copy()).view(torch.bfloat16).float()
    return torch.from_numpy(handle.data.copy())


def _widened(handle: Any) -> Any:
    if not _is_bfloat16(handle):
        return handle
    return type(handle)(_as_tensor(handle).numpy(), _interpreter().tl.float32)


def _narrowed(handle: Any) -> Any:
    bits = _as_tensor(handle).bfloat16().view(torch.int16).numpy().view("uint16")
    return type(handle)(bits, _interpreter().tl.bfloat16)


def _in_float32(real: Any, builder: Any, *args: Any) -> Any:
    result = real(builder, *map(_widened, args))
    last = [each for each in args if isinstance(each, type(result))][-1]
    return _narrowed(result) if _is_bfloat16(last) and result.data.dtype.kind == "f" else result


def _cast(real: Any, builder: Any, source: Any, wanted: Any) -> Any:
    return _narrowed(source) if wanted.scalar.is_bf16() else real(builder, _widened(source), wanted)


def _reduce(real: Any, reduction: Any, values: Any) -> Any:
    is_narrow = _is_bfloat16(getattr(values, "handle", None))
    return real(reduction, values.to(_interpreter().tl.float32) if is_narrow else values)


def _from_libdevice(name: str, *args: Any, **_: Any) -> Any:
    first = args[0]
    function = getattr(torch, _TORCHS_NAMES.get(name, name))
    result = function(*(_as_tensor(x.handle) if hasattr(x, "handle") else x for x in args))
    language = _interpreter().tl
    dtype = {torch.bool: language.int1, torch.float32: language.float32}.get(
        result.dtype, first.dtype
    )
    sort = language.block_type(dtype, first.shape) if first.type.is_block() else dtype
    return language.tensor(type(first.handle)(result.numpy(), dtype), sort)


@functools.cache
def _interpreted(function: Any) -> Any:
    return _interpreter().InterpretedFunction(function)


def _interpret(kernel: Any, args: Any, kwargs: dict[str, Any]) -> None:
    with standing_in(f"Triton's kernel {kernel.fn.__name__}"), torch._C.DisableTorchFunction():
        _interpreted(kernel.fn).run(*args, **kwargs)


def _launch(real: Any, kernel: Any, *args: Any, **kwargs: Any) -> None:
    with torch._C.DisableTorchFunction():
        for tensor in tensors_in((args, kwargs)):
            notes = node.notes_of(tensor)
            if notes.get(node.DEVICE) == node.CPU and tensor.numel() and "is_pinned" not in notes:
                raise ValueError("Pointer argument cannot be accessed from Triton (cpu tensor?)")
        if (gpu := mixing.leading_device(args, kwargs)) not in (None, node.CPU, node.current()):
            raise node.DeviceError(
                f"Triton launches {kernel.fn.__name__} on the current GPU, cuda:{node.current()}, "
                f"but its tensors are on cuda:{gpu}"
            )
    graphs.launch(functools.partial(_interpret, kernel, *graphs.pinned_down((args, kwargs))))


def _call(real: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
    return _interpreted(function.fn)(*args, **kwargs)


def _bind(function: Any, owner: Any, _: Any = None) -> Any:
    """Some of a block's methods are kernels' functions, which only the compiler would bind."""
    is_block = type(owner).__module__ == "triton.language.core"
    return types.MethodType(function, owner) if is_block else function


def _driver() -> Any:
    target = importlib.import_module("triton.backends.compiler").GPUTarget("cuda", 80, 32)

    def properties(gpu: int) -> dict[str, int]:
        own: Any = torch.cuda.get_device_properties(gpu)
        return {
            "max_shared_mem": own.shared_memory_per_block_optin,
            "max_num_regs": own.regs_per_multiprocessor,
            "multiprocessor_count": own.multi_processor_count,
            "warpSize": own.warp_size,
        }

    return cuda.Lacking(
        get_current_target=lambda: target,
        get_current_device=node.current,
        get_current_stream=lambda gpu=None: 0,
        get_active_torch_device=lambda: torch.device("cuda", node.current()),
        get_device_interface=lambda: torch.cuda,
        utils=cuda.Lacking(get_device_properties=properties),
    )


def _replace_libdevice(name: str) -> None:
    for each, value in list(vars(importlib.import_module(name)).items()):
        if inspect.isfunction(value) and not each.startswith("_"):
            patches.put(name, {each: functools.partial(_from_libdevice, each)})


def install() -> None:
    patches.wrap("triton.runtime.jit.JITFunction.run", _launch)
    patches.wrap("triton.runtime.jit.JITFunction.__call__", _call)
    patches.put("triton.runtime.jit.JITFunction", {"__get__": _bind})
    # All configurations are then as quick, so the first is taken.
    patches.put("triton.runtime.autotuner.Autotuner", {"_bench": lambda *_, **__: [1.0] * 3})
    patches.put("triton.runtime.driver", {"_create_driver": _driver})
    for name in table.LIBDEVICES:
        patches.when_imported(name, functools.partial(_replace_libdevice, name))
