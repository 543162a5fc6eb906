"""The GPU's own generator. Seeding it must leave the CPU's alone, and the other way round."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import Any

import torch

from ..base import node, patches

_RANDOM = re.compile(
    r"rand|dropout|normal_?$|uniform|bernoulli|multinomial|poisson$|binomial|exponential_$"
    r"|geometric_$|cauchy_$|gumbel|rrelu|attention|standard_gamma|dirichlet|^(lstm|gru|rnn_)"
)
# With one seed, a GPU draws other numbers than the CPU.
_OTHER_STREAM = 0x5DEECE66

_Generator = torch.Generator
gpu = _Generator()
_seed = [0]


def manual_seed(seed: int) -> None:
    _seed[0] = int(seed)
    gpu.manual_seed(_seed[0] ^ _OTHER_STREAM)


def initial_seed() -> int:
    return _seed[0]


@functools.cache
def draws(func: Any) -> bool:
    return bool(_RANDOM.search(getattr(func, "__name__", "")))


@contextlib.contextmanager
def on_gpu() -> Iterator[None]:
    saved = torch.default_generator.get_state()
    torch.default_generator.set_state(gpu.get_state())
    try:
        yield
    finally:
        gpu.set_state(torch.default_generator.get_state())
        torch.default_generator.set_state(saved)


class _AnyGenerator(type(_Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _Generator)


class Generator(_Generator, metaclass=_AnyGenerator):
    _gpu: int

    def __new__(cls, device: Any = "cpu") -> Any:
        if not isinstance(device, int) and torch.device(device).type != "cuda":
            return _Generator(device)
        torch.empty(0, device=device)  # which is how a subject asks for a GPU
        generator = super().__new__(cls)
        generator._gpu = node.checked(device)
        return generator

    def __init__(self, device: Any = "cpu") -> None:
        pass

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return node.masked(self._gpu) if node.is_torch_asking() else torch.device("cuda", self._gpu)


# Activation checkpointing saves a GPU's generator only if it sees a GPU.
def _get_state(real: Any) -> Any:
    state = real()
    if node.is_torch_asking():
        state.of_gpu = gpu.get_state()
    return state


def _set_state(real: Any, new_state: torch.Tensor) -> None:
    real(new_state)
    if hasattr(new_state, "of_gpu"):
        gpu.set_state(new_state.of_gpu)


def install() -> None:
    patches.put("torch", {"Generator": Generator})
    patches.wrap("torch.get_rng_state", _get_state)
    patches.wrap("torch.set_rng_state", _set_state)
