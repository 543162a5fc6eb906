"""Short numbers that stand for a tensor's bits. Call these within `unseen()`."""

from __future__ import annotations

import contextlib
import hashlib
import math
import sys
import types
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from ....base import tensors

Digest = int | None

FIRST = 8

# A large tensor is first folded into this many sums of 64-bit words, which runs at the speed of
# memory. Two that differ then meet only if their differences cancel in every one of the sums.
_SUMS = 1021
_PARAMETER, _STRIDED = torch.nn.Parameter, torch.strided
_SMALL_BYTES = 1 << 16
_DEEPEST = 6
_MOST_PARTS = 4096
_CODE = (type, types.ModuleType, types.FunctionType, types.MethodType, torch.nn.Module)


class _Held:
    """One of torch's guards. Those of torch 2.0 hold for as long as they live."""

    def __init__(self, guard: Any) -> None:
        self._guard = guard

    def __enter__(self) -> None:
        if hasattr(self._guard, "__enter__"):
            self._guard.__enter__()

    def __exit__(self, *error: object) -> None:
        if hasattr(self._guard, "__exit__"):
            self._guard.__exit__(*error)
        del self._guard


@contextlib.contextmanager
def unseen() -> Iterator[None]:
    """Our own arithmetic, which no mode or trace is to see, nor autograd or torch.func."""
    trace = sys.gettrace()
    sys.settrace(None)
    try:
        with _Held(torch._C._DisableFuncTorch()), torch._C.DisableTorchFunction(), torch.no_grad():
            yield
    finally:
        sys.settrace(trace)


def without_dispatch_modes() -> _Held:
    return _Held(torch._C._DisableTorchDispatch())


def unwrapped(tensor: torch.Tensor) -> torch.Tensor:
    """The one that the script has handed to torch.func."""
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor


def readable(tensor: torch.Tensor | None) -> torch.Tensor | None:
    """This rank's part. None if it has no values here, like a parameter that has been sharded."""
    if tensor is None:
        return None
    tensor = unwrapped(getattr(tensor, "_local_tensor", tensor))
    if tensor.is_sparse:
        tensor = tensor.to_dense()
    is_plain = type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    is_dense = (
        is_plain and tensor.is_cpu and tensor.layout is torch.strided and not tensor.is_nested
    )
    return tensor if is_dense and tensor.numel() and tensor.untyped_storage().nbytes() else None


def first_values(given: torch.Tensor | None) -> torch.Tensor | None:
    """Of this rank's part, as they lie in memory."""
    if (tensor := readable(given)) is None:
        return None
    count = 1 if 0 in tensor.stride() else min(FIRST, tensor.numel())
    return tensor.detach().as_strided((count,), (1,))


def of_bytes(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=6).digest(), "little")


def of_parts(*parts: object) -> int:
    return of_bytes(ascii(parts).encode())


def of_tensor(given: torch.Tensor | None) -> Digest:
    if (tensor := readable(given)) is None:
        return None
    rows = tensors.size_in_bytes(tensor) // (8 * _SUMS)
    if rows < 2:
        return of_bytes(tensors.read(tensor))
    data = tensor.detach().reshape(-1).contiguous().view(torch.uint8)
    if data.storage_offset() % 8:
        data = data.clone()
    words, rest = data[: 8 * _SUMS * rows], data[8 * _SUMS * rows :]
    sums = words.view(torch.int64).view(rows, _SUMS).sum(0)
    return of_bytes(tensors.read(sums) + tensors.read(rest))


def of_weight(weight: torch.Tensor) -> tuple[int, Digest]:
    """With its number of values here. It is quick for small ones, which come in thousands."""
    if (
        type(weight) is _PARAMETER
        and weight.layout is _STRIDED
        and weight.is_cpu
        and not weight.is_nested
        and weight.is_contiguous()
        and 0 < (length := tensors.size_in_bytes(weight)) < _SMALL_BYTES
        and weight.untyped_storage().nbytes()
    ):
        start = weight.data_ptr()
        return weight.numel(), zlib.crc32(tensors.MEMORY[start : start + length])
    if (values := readable(weight)) is None:
        return 0, None
    is_small = tensors.size_in_bytes(values) < _SMALL_BYTES
    return values.numel(), zlib.crc32(tensors.read(values)) if is_small else of_tensor(values)


def is_finite(given: torch.Tensor | None) -> bool:
    tensor = readable(given)
    if tensor is None or not tensor.is_floating_point() or tensor.element_size() == 1:
        return True
    # The sum is much quicker, but may overflow by itself.
    return math.isfinite(tensor.sum().item()) or bool(tensor.isfinite().all())


def _attributes(value: Any) -> list[Any]:
    slots = (each for cls in type(value).__mro__ for each in vars(cls).values())
    found = []
    for slot in slots if not hasattr(value, "__dict__") else ():
        if isinstance(slot, types.MemberDescriptorType):
            with contextlib.suppress(AttributeError):  # It has not been set.
                found.append(slot.__get__(value))
    return found or list(getattr(value, "__dict__", {}).values())


def found_in(root: Any, wanted: tuple[type, ...], most: int = _MOST_PARTS) -> list[Any]:
    """The values of these types in containers and objects of any sort.

    An object's strings are left out, since they are more often its settings than its data.
    """
    found: list[Any] = []
    seen: set[int] = set()
    todo = [(root, 0, False)]
    while todo and len(seen) < most:
        value, depth, is_in_object = todo.pop()
        if isinstance(value, wanted):
            found += [] if is_in_object and isinstance(value, str) else [value]
        elif depth < _DEEPEST and id(value) not in seen and not isinstance(value, _CODE):
            seen.add(id(value))
            if isinstance(value, dict):  # A subclass's own `values` may import a whole library.
                parts = list(dict.values(value))
            elif isinstance(value, (Mapping, list, tuple)):
                parts = list(value.values() if isinstance(value, Mapping) else value[:most])
            else:
                parts, is_in_object = _attributes(value), True
            todo += [(part, depth + 1, is_in_object) for part in reversed(parts)]
    return found


def data_in(batch: Any) -> list[torch.Tensor | str]:
    """Activations and parameters are no data."""
    arrays = (sys.modules["numpy"].ndarray,) if "numpy" in sys.modules else ()
    data: list[torch.Tensor | str] = []
    for leaf in found_in(batch, (torch.Tensor, str, *arrays)):
        if isinstance(leaf, str):
            data.append(leaf)
        elif not isinstance(leaf, torch.Tensor):
            data += [] if leaf.dtype.hasobject else [str(of_bytes(leaf.tobytes()))]
        elif leaf.grad_fn is None and not isinstance(leaf, torch.nn.Parameter):
            data += [each for each in [readable(leaf)] if each is not None]
    return data


def _of_input(tensor: torch.Tensor) -> Digest:
    """A row that is only repeated counts once."""
    repeats = tensor.dim() and torch.equal(tensor, tensor[:1].expand_as(tensor))
    return of_tensor(tensor[:1] if repeats else tensor)


def of_batch(batch: Any) -> Digest:
    parts = [each if isinstance(each, str) else _of_input(each) for each in data_in(batch)]
    return of_parts(*parts) if parts else None
