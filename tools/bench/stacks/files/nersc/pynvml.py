"""Stands in for NVIDIA's management library, from which a script logs the memory in use."""

from collections.abc import Callable
from types import SimpleNamespace


def __getattr__(name: str) -> Callable[..., SimpleNamespace]:
    if not name.startswith("nvml"):
        raise AttributeError(name)
    return lambda *_: SimpleNamespace(used=0)
