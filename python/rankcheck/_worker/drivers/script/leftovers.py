"""Decides what is in the tensors that a script makes room for, and may use before it fills them.

Whatever memory happened to hold would make no two runs alike, and the probes need them to be. Each
rank gets a small number of its own, so replicas that were left out still differ.
"""

from __future__ import annotations

import itertools
from typing import Any

import torch

from ...base import patches, table
from .observers import digests


def _zeroed(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A pipeline first tries each stage on these. With NaN, that would look like a dropped step."""
    tensor = real(*args, **kwargs)
    with digests.unseen():
        return tensor.zero_()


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
    patches.wrap(f"{table.PIPELINING}._utils._make_tensor_from_meta", _zeroed)
