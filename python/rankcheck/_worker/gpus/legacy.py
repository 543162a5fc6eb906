"""The ways of making a tensor that no mode sees, such as torch.cuda.FloatTensor."""

from __future__ import annotations

import functools
from typing import Any

import torch

from ..base import node, patches
from . import limits

_SORTS = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")
_REAL: dict[str, Any] = {f"{sort}Tensor": getattr(torch, f"{sort}Tensor") for sort in _SORTS}


class _TensorType(type):
    dtype: torch.dtype
    is_cuda: bool

    def __instancecheck__(cls, instance: object) -> bool:
        if not isinstance(instance, torch.Tensor):
            return False
        return instance.dtype is cls.dtype and instance.is_cuda == cls.is_cuda

    def __call__(cls, *args: Any, device: Any = None, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            tensor = _on_cpu(_REAL[cls.__name__](*args, **kwargs))
        return tensor.cuda(device) if cls.is_cuda else tensor


def name_of(given: Any) -> str:
    """Such as "torch.cuda.FloatTensor", for that type or name; empty for a dtype."""
    if isinstance(given, type):
        return f"{given.__module__}.{given.__name__}"
    return given if isinstance(given, str) else ""


def _replace_types(module: Any) -> None:
    for name, real in _REAL.items():
        traits = {"dtype": real.dtype, "is_cuda": module is torch.cuda, "is_sparse": False}
        owner = module.__name__
        patches.put(owner, {name: _TensorType(name, (), {**traits, "__module__": owner})})


def install_for_gpus() -> None:
    _replace_types(torch.cuda)


def _on_cpu(tensor: torch.Tensor) -> torch.Tensor:
    node.notes_of(tensor).setdefault(node.DEVICE, node.CPU)
    return tensor


def _set_default_tensor_type(given: Any) -> None:
    name = name_of(given)
    torch.set_default_dtype(_REAL[name.rpartition(".")[2]].dtype)
    torch.set_default_device("cuda" if "cuda" in name else None)


def _init_tensor(self: torch.Tensor, *args: Any, **_: Any) -> None:
    if type(self) is torch.Tensor and not any(isinstance(each, torch.Tensor) for each in args):
        _on_cpu(self)


def install() -> None:
    _replace_types(torch.cuda)
    _replace_types(torch)
    sparse = {
        name: functools.partial(limits.stop_at, f"torch.cuda.sparse.{name}") for name in _REAL
    }
    patches.put_where_present("torch.cuda.sparse", sparse)
    for name in ("from_numpy", "frombuffer", "get_rng_state"):
        patches.wrap(f"torch.{name}", lambda real, *a, **k: _on_cpu(real(*a, **k)))
    patches.put("torch", {"set_default_tensor_type": _set_default_tensor_type})
    patches.put("torch.Tensor", {"__init__": _init_tensor})
