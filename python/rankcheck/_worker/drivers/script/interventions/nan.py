"""Makes the output of one forward NaN, and so the gradients that pass through it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from ..observers import Observers, digests
from ..probing import guard, moments
from . import Intervention


def _spoil(forward: Callable[[], Any]) -> Any:
    output = forward()
    with guard():
        for each in digests.found_in(output, (torch.Tensor,)):
            is_of_weight = each._base is not None and each._base.is_leaf
            if each.grad_fn is None or is_of_weight or not each.is_floating_point():
                continue
            each.register_hook(lambda gradient: None if gradient is None else gradient * math.nan)
            with digests.unseen():
                if (values := digests.readable(each)) is not None:
                    values.data.fill_(math.nan)  # Autograd would refuse a change that it saw.
    return output


def arm(nan: Intervention, observers: Observers) -> None:
    moments.at_forward(nan, observers, _spoil)
