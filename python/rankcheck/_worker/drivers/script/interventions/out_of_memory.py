"""Has one forward raise what CUDA's allocator does when it has no room."""

from __future__ import annotations

from typing import NoReturn

import torch

from ..observers import Observers
from ..probing import moments
from . import Intervention


def _refuse(_: object) -> NoReturn:
    raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")


def arm(out_of_memory: Intervention, observers: Observers) -> None:
    moments.at_forward(out_of_memory, observers, _refuse)
