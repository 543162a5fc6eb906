"""Gives all ranks one seed for whatever shuffles, whichever seeds the script has chosen."""

from __future__ import annotations

import importlib.util
from typing import Any

import torch

from ....base import patches
from ....rank.life import seed_generators
from ..observers import Observers
from . import Intervention


def _permute(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    return real(*args, **{**kwargs, "generator": torch.Generator().manual_seed(0)})


def arm(one_seed: Intervention, _: Observers) -> None:
    one_seed.fire()
    seed_generators(0)
    patches.wrap("torch.randperm", _permute)
    patches.wrap("random.Random.seed", lambda real, generator, *_, **__: real(generator, 0))
    patches.wrap("random.seed", lambda real, *_, **__: real(0))
    if importlib.util.find_spec("numpy") is None:
        return
    for name in ("seed", "default_rng"):
        patches.wrap(f"numpy.random.{name}", lambda real, *_, **__: real(0))

    def always_zero(real: type) -> type:
        return type(real.__name__, (real,), {"__init__": lambda self, *_: real.__init__(self, 0)})  # type: ignore[misc]

    patches.change("numpy.random.RandomState", always_zero)
