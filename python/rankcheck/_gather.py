"""All-gather of tensors whose row counts may differ."""

from typing import Literal

import torch
import torch.distributed as dist

from rankcheck._loader import native


def _resolve(group: dist.ProcessGroup | None) -> dist.ProcessGroup:
    if group is None:
        group = dist.group.WORLD
    if group is None:
        raise RuntimeError(
            "all_gather needs a process group: call torch.distributed.init_process_group first"
        )
    if isinstance(group, int):  # what new_group returns to the other ranks
        raise RuntimeError("all_gather was given a group that this rank is not a member of")
    return group


def all_gather_with_grad(
    tensor: torch.Tensor,
    group: dist.ProcessGroup | None = None,
    gradient: Literal["local", "scaled", "sum"] = "local",
) -> torch.Tensor:
    """Every rank's tensor joined along dimension 0, in rank order. Row counts may differ.

    In backward, `tensor` receives its own rows of: this rank's upstream gradient (`local`); the
    world size times that (`scaled`); or the sum of all ranks' (`sum`). In a world of one the
    result is `tensor` itself.

    Raises RuntimeError with no process group, and on every rank if the ranks' dtypes or other
    dimensions differ.
    """
    rules = native.Gradient.__members__
    if gradient not in rules:
        raise ValueError(f"gradient is {gradient!r}, and must be one of: {', '.join(rules)}")
    return native.all_gather_with_grad(tensor, _resolve(group), rules[gradient])


def all_gather_no_grad(
    tensor: torch.Tensor, group: dist.ProcessGroup | None = None
) -> torch.Tensor:
    """As `all_gather_with_grad`, but detached (and still `tensor` itself in a world of one)."""
    return native.all_gather_no_grad(tensor, _resolve(group))
