"""Each GPU's own generator.

As on a GPU, its state is a seed and an offset, which DTensor and others read and set. An operation
draws from a stream that those two determine, and then moves the offset on.
"""

from __future__ import annotations

import contextlib
import functools
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from ..base import node, patches, tensors
from ..base.node import CPU

may_draw = re.compile(
    r"rand|dropout|normal_?$|uniform|bernoulli|multinomial|poisson$|binomial|exponential_$"
    r"|geometric_$|cauchy_$|gumbel|rrelu|attention|standard_gamma|dirichlet|^(lstm|gru|rnn_)"
).search

_STATE = struct.Struct("<QQ")
_STEP = 4  # by which a GPU moves on for all but a very large tensor
_Generator: Any = torch.Generator


class _AnyGenerator(type(_Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _Generator)


class Generator(_Generator, metaclass=_AnyGenerator):  # type: ignore[misc]
    """Underneath it is one of the CPU's, which is seeded anew for each operation."""

    def __new__(cls, device: Any = "cpu") -> Any:
        if not isinstance(device, int) and torch.device(device).type != "cuda":
            return _Generator(device)
        if not node.is_pretending:
            torch.empty(0, device=device)  # which is how a subject asks for a GPU
        return super().__new__(cls)

    def __init__(self, device: Any = "cpu") -> None:
        self._device = torch.device(device)
        self._state = [_Generator().initial_seed(), 0]  # Several generators may share this list.

    def __reduce__(self) -> Any:
        return Generator, (self._device,), list(self._state)

    def __setstate__(self, state: list[int]) -> None:
        self._state = state

    @property
    def device(self) -> torch.device:
        return self._device

    def manual_seed(self, seed: int) -> Generator:
        self._state[:] = int(seed) % 2**64, 0
        return self

    def seed(self) -> int:
        return self.manual_seed(_Generator().seed()).initial_seed()

    def initial_seed(self) -> int:
        return int(self._state[0])

    def get_offset(self) -> int:
        return int(self._state[1])

    def set_offset(self, offset: int) -> Generator:
        self._state[1] = offset
        return self

    def get_state(self) -> torch.Tensor:
        return tensors.make(_STATE.pack(*self._state), torch.uint8, [_STATE.size])

    def set_state(self, new_state: torch.Tensor) -> Generator:
        if new_state.dtype is not torch.uint8 or not new_state.is_cpu:
            raise TypeError("RNG state must be a torch.ByteTensor")
        if new_state.numel() != _STATE.size:
            raise RuntimeError("RNG state is wrong size")
        self._state[:] = _STATE.unpack(tensors.read(new_state))
        return self

    def clone_state(self) -> Generator:
        return Generator(self._device).graphsafe_set_state(self, is_copy=True)

    def graphsafe_get_state(self) -> Generator:
        return Generator(self._device).graphsafe_set_state(self)

    def graphsafe_set_state(self, other: Generator, is_copy: bool = False) -> Generator:
        self._state = list(other._state) if is_copy else other._state
        return self


_first_seed = 0


@functools.cache
def of(gpu: int) -> Generator:
    return Generator(f"cuda:{gpu}").manual_seed(_first_seed + gpu)


def start_from(seed: int) -> None:
    """A real GPU's generator starts from chance."""
    global _first_seed
    _first_seed = seed
    of.cache_clear()


class _Defaults(Sequence[Generator]):
    def __len__(self) -> int:
        return len(node.visible())

    def __getitem__(self, gpu: Any) -> Any:
        return of(range(len(self))[gpu])


@contextlib.contextmanager
def drawing(device: int, args: Sequence[Any], kwargs: dict[str, Any]) -> Iterator[None]:
    """For a call with these arguments on this device, whether it draws or not."""
    given = next((x for x in (*args, *kwargs.values()) if isinstance(x, _Generator)), None)
    if given is not None and (type(given) is Generator) == (device == CPU):
        wanted, found = ("cpu", "cuda") if device == CPU else ("cuda", "cpu")
        raise RuntimeError(f"Expected a '{wanted}' device type for generator but found '{found}'")
    if device == CPU:
        yield
        return
    state, engine = (given or of(device))._state, given or torch.default_generator
    with torch._C.DisableTorchFunction():
        saved = _Generator.get_state(engine)
        _Generator.manual_seed(engine, zlib.crc32(_STATE.pack(*state)))
        fresh = tensors.read(_Generator.get_state(engine))
    try:
        yield
    finally:
        with torch._C.DisableTorchFunction():
            state[1] += _STEP * (tensors.read(_Generator.get_state(engine)) != fresh)
            _Generator.set_state(engine, saved)


def install() -> None:
    patches.put("torch", {"Generator": Generator})
    patches.put("torch.cuda", {"default_generators": _Defaults()})
