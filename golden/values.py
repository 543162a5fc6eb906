"""Inputs that gathers and collectives share. None depends on a random generator."""

import math
from collections.abc import Iterator, Sequence

import torch

from .fixture import bits_of, name_of, tensor

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
INTEGERS = (torch.int64, torch.int32, torch.int8, torch.uint8)


def counting(
    shapes: Sequence[Sequence[int]], dtype: torch.dtype = torch.float32, start: int = 1
) -> list[torch.Tensor]:
    """A tensor of each shape, with values that count on from one to the next."""
    sizes = [math.prod(shape) for shape in shapes]
    parts = torch.arange(start, start + sum(sizes)).to(dtype).split(sizes)
    return [part.reshape(*shape).clone() for part, shape in zip(parts, shapes, strict=True)]


def tens(world: int, shape: Sequence[int], dtype: torch.dtype) -> list[torch.Tensor]:
    """1, 2, 3 on rank 0; 10, 20, 30 on rank 1; and so on."""
    return [counting([shape], dtype)[0] * 10**rank for rank in range(world)]


def extremes() -> Iterator[tuple[str, list[torch.Tensor]]]:
    """For each dtype, two ranks' worth of the values that a detour through another would spoil."""
    for dtype in FLOATS:
        info = torch.finfo(dtype)
        first = tensor([1 + info.eps, info.max, info.tiny * info.eps, -0.0], dtype)
        second = tensor([math.nan, math.nan, math.inf, -math.inf], dtype)
        bits_of(second)[1] += 1
        yield name_of(dtype), [first, second]
    for dtype in INTEGERS:
        low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        rows = [[high, 0, high // 1024 + 2, 1], [low, high - 1, low + 1, 2]]
        yield name_of(dtype), [tensor(row, dtype) for row in rows]
    yield "bool", [tensor(row, torch.bool) for row in ([1, 0, 0, 1], [0, 1, 1, 1])]
