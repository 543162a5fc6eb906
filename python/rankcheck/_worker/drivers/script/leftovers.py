"""Decides what is in the weights that a script makes room for and may never initialise.

Whatever memory happened to hold would make no two runs alike, and the probes need them to be. Each
rank gets a small number of its own, so replicas that were left out still differ.
"""

from __future__ import annotations

import itertools
from typing import Any

import torch

from ...base import patches
from .observers import digests


def install(seed: int) -> None:
    def to_empty(real: Any, module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        result = real(module, *args, **kwargs)
        own = kwargs.get("recurse", True)
        with digests.unseen():
            for each in itertools.chain(module.parameters(own), module.buffers(own)):
                if (values := digests.readable(each)) is not None:
                    values.data.fill_((seed % 61 + 1) / 1024 if values.is_floating_point() else 0)
        return result

    patches.wrap("torch.nn.Module.to_empty", to_empty)
