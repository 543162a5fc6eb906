"""The four collectives in their local form."""

from collections.abc import Iterable

import torch

from rankcheck._loader import native


def simulate(
    rank_tensors: Iterable[torch.Tensor], collective: str, op: str = "sum"
) -> list[torch.Tensor]:
    """What each rank gets from `collective` when rank r holds `rank_tensors[r]`.

    `collective` is `all_gather`, `all_reduce`, `reduce_scatter` or `all_to_all`, and `op` is `sum`,
    `avg`, `max`, `min` or `product`. The results keep dtype and device, and share no storage.

    Raises ValueError for no tensors; tensors that are not one-dimensional or differ in length,
    dtype or device; an unknown name; a length that the world doesn't divide where chunks are
    needed; a reduction of bools; and `avg` of integers.
    """
    tensors = list(rank_tensors)
    for rank, tensor in enumerate(tensors):
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"rank {rank} has a {type(tensor).__name__}, not a tensor")
    return native.simulate(tensors, collective, op)
