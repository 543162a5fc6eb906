"""A value that a test shows to an assertion, as properties/test/shown.h reads it."""

from __future__ import annotations

import numbers
import re
import sys
from collections.abc import Mapping
from typing import Any

import torch

from ...base import tensors
from ...base.channel import Message

_MAX_DEPTH = 16
_KNOWN = re.compile("bool|uint8|int[0-9]+|b?float(16|32|64)")


def _tensor(tensor: Any, sort: str = "tensor") -> Message:
    if hasattr(tensor, "full_tensor"):  # a DTensor
        tensor = tensor.full_tensor()
    if tensor.is_nested or tensor.is_meta or tensor.is_quantized:
        return {"is": "other", "text": "a nested, meta or quantized tensor"}
    with torch._C.DisableTorchFunction():
        shown: Message = {"is": sort}
        # A subclass may hold its elements anywhere.
        plain = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
        plain.copy_(tensor.detach().to_dense())
        if not _KNOWN.fullmatch(dtype := str(plain.dtype).removeprefix("torch.")):
            shown["text"] = dtype
            wider = torch.float32 if plain.is_floating_point() else torch.int64
            plain = torch.view_as_real(plain) if plain.is_complex() else plain.to(wider)
        return {**shown, "array": tensors.describe(plain)}


def _number(value: Any) -> Message:
    if isinstance(value, numbers.Integral):
        if not -(2**63) <= int(value) < 2**63:
            return {"is": "text", "text": str(value)}
        dtype = torch.bool if isinstance(value, bool) else torch.int64
    else:
        dtype = torch.float64 if isinstance(value, numbers.Real) else torch.complex128
    with torch._C.DisableTorchFunction():
        return _tensor(torch.tensor(value, dtype=dtype, device="cpu"), "number")


def _key(key: Any) -> str:
    """NumPy's scalars stand for Python's in a dict."""
    return repr(key.item() if type(key).__module__ == "numpy" else key)


def show(value: Any, depth: int = 0) -> Message:
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, (numpy.ndarray, numpy.generic)):
        if value.dtype.kind not in "biufc":
            return show(value.tolist(), depth + 1)
        return _tensor(
            torch.from_numpy(numpy.array(value, order="C")), "tensor" if value.ndim else "number"
        )
    if isinstance(value, torch.Tensor):
        return _tensor(value)
    if isinstance(value, (int, float, complex)):
        return _number(value)
    if value is None or isinstance(value, (str, bytes)):
        return {"is": "text", "text": repr(value)}
    if depth >= _MAX_DEPTH:
        return {"is": "other", "text": f"nested more than {_MAX_DEPTH} deep"}
    if isinstance(value, Mapping):
        parts = [show(part, depth + 1) for part in value.values()]
        return {"is": "dict", "keys": [*map(_key, value)], "parts": parts}
    if isinstance(value, (list, tuple)):
        parts = [show(part, depth + 1) for part in value]
        return {"is": "list" if isinstance(value, list) else "tuple", "parts": parts}
    return {"is": "other", "text": f"a {type(value).__name__}"}
