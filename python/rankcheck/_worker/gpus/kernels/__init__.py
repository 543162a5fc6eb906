"""Stand-ins, on the CPU, for kernels that exist only for GPUs."""

from __future__ import annotations

from . import attention, extensions, flex, norms, optimizers, products, rows, triton
from .standing_in import register


def install() -> None:
    for part in attention, norms, optimizers, products:
        register(part.OPERATORS)
    for other in attention, extensions, flex, products, rows, triton:
        other.install()
