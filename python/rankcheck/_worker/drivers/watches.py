"""Sees what a subject computes in, and what it draws."""

from __future__ import annotations

import random
import sys
from typing import Any

import torch

from ..base import tensors

_FLOATS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)


def generator_states() -> tuple[Any, ...]:
    """Python's and NumPy's, and then torch's."""
    numpy_random = sys.modules.get("numpy.random")
    _, keys, *rest = numpy_random.get_state() if numpy_random else (None, b"")
    return (random.getstate(), bytes(keys), *rest), _torch_states()


def _torch_states() -> tuple[bytes, bytes]:
    on_gpu = tensors.read(torch.cuda.get_rng_state()) if torch.cuda.is_initialized() else b""
    return tensors.read(torch.get_rng_state()), on_gpu


class DtypeWatch(torch.overrides.TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.seen: set[torch.dtype] = set()

    def floats(self) -> list[str]:
        return [str(dtype).removeprefix("torch.") for dtype in _FLOATS if dtype in self.seen]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            self.seen.add(result.dtype)
        return result


class DrawWatch(DtypeWatch):
    """A generator's state does not tell how much was drawn: dropout may take just one seed."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes: list[int] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        before = _torch_states()
        result = super().__torch_function__(func, types, args, kwargs)
        if (kwargs or {}).get("generator") is not None or _torch_states() != before:
            results = result if isinstance(result, tuple) else (result,)
            self.sizes += [each.numel() for each in results if isinstance(each, torch.Tensor)]
        return result
