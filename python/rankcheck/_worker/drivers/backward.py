"""The drivers' own backward passes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

engine: Any = torch.autograd.Variable._execution_engine


def run(outputs: Sequence[torch.Tensor], gradients: Sequence[torch.Tensor]) -> None:
    # torch.autograd.backward would import sympy in every rank, to check the shapes.
    engine.run_backward(
        tuple(outputs), tuple(gradients), False, False, (),
        allow_unreachable=True, accumulate_grad=True,
    )  # fmt: skip
