"""Finds known weights by their values in a tensor that has no name, such as a flat shard."""

from __future__ import annotations

from dataclasses import replace

import torch

from .pieces import Piece

# A weight's values, flattened, with their place in the whole.
Known = tuple[torch.Tensor, Piece]

_SURE = 8  # so many values in a row are no chance, even in half precision
_SMALL = 256
_MOST_MISSES = 8
_BLOCK = 1 << 16


def alike(a: torch.Tensor, b: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """A master copy is finer than the weight that a forward uses."""
    coarser = min(a.dtype, b.dtype, key=lambda dtype: torch.empty(0, dtype=dtype).element_size())
    return a.to(coarser), b.to(coarser)


def _common_start(a: torch.Tensor, b: torch.Tensor) -> int:
    length = min(len(a), len(b))
    for start in range(0, length, _BLOCK):
        stop = min(start + _BLOCK, length)
        if (differs := torch.ne(*alike(a[start:stop], b[start:stop]))).any():
            return start + int(differs.byte().argmax())
    return length


def _search(values: torch.Tensor, wanted: torch.Tensor) -> tuple[int, int]:
    """The length of the longest start of `wanted` that they have, and where."""
    values, wanted = alike(values, wanted[:_SURE])
    found = (values == wanted[0]).nonzero().flatten()
    for length in range(len(wanted) * bool(len(found))):
        further = found[found + length < len(values)]
        if not len(further := further[values[further + length] == wanted[length]]):
            return length, int(found[0])
        found = further
    return (len(wanted), int(found[0])) if len(found) else (0, 0)


class Finder:
    def __init__(self, known: list[Known]) -> None:
        self._known = [each for each in known if each[0].is_floating_point()]
        self._last = 0  # Shards keep the model's order, or turn it round.

    def _next(self, wanted: torch.Tensor) -> tuple[int, int] | None:
        """Which weight it starts with, and where in that."""
        best, longest = None, 0
        for number in sorted(range(len(self._known)), key=lambda n: abs(n - self._last - 0.4)):
            values = self._known[number][0]
            length, at = _search(values, wanted)
            if length == _SURE:
                return number, at
            is_likely = len(values) <= _SMALL or at == 0 or at + length == len(values)
            if length > longest and is_likely:
                best, longest = (number, at), length
        return best

    def pieces_of(self, tensor: torch.Tensor) -> list[Piece]:
        flat, pieces = tensor.detach().reshape(-1), []
        start = zeros = misses = 0
        while start < len(flat) and misses < _MOST_MISSES:
            rest = flat[start:]
            if rest[0] == 0 or (found := self._next(rest)) is None:  # padding, most often
                count = max(1, _common_start(rest, rest[:1].expand(len(rest))))
                zeros, misses = (count, misses) if rest[0] == 0 else (0, misses + 1)
                start += count
                continue
            self._last, at = found
            values, piece = self._known[self._last]
            length = _common_start(rest, values[at:])
            before = values[max(0, at - zeros) : at].flip(0)
            back = _common_start(before, torch.zeros_like(before))
            positions = piece.positions[at - back : at + length]
            pieces.append(replace(piece, positions=positions, start=start - back))
            start, zeros = start + length, 0
        return pieces
