"""Finds where each of the rank's tensors lies in the one process's weights, and gives it those."""

from __future__ import annotations

import inspect
import sys
from typing import Any

import torch

from ....base import tensors
from ..observers import digests
from . import lists
from .flat import Finder, alike
from .pieces import Piece, Positions, compact
from .wholes import Wholes

_KEY_VALUES = 16


def _numbered(shape: torch.Size) -> torch.Tensor:
    return torch.arange(shape.numel(), dtype=torch.int32).view(shape)


def _by_placement(weight: Any) -> Positions:
    """Torch says what a DTensor's placements mean."""
    if weight._local_tensor.numel() == weight.numel():
        return range(weight.numel())
    distribute = sys.modules[type(weight).__module__].distribute_tensor
    is_local = "src_data_rank" in inspect.signature(distribute).parameters
    options = {"src_data_rank": None} if is_local else {}
    numbers = distribute(_numbered(weight.shape), weight.device_mesh, weight.placements, **options)
    with digests.unseen():
        return compact(numbers._local_tensor)


def _slices_by_values(values: torch.Tensor, whole: torch.Tensor, dim: int) -> list[int] | None:
    values, whole = (each.movedim(dim, 0) for each in alike(values, whole))
    for start in range(0, len(whole), len(values)):
        if torch.equal(values, whole[start : start + len(values)]):
            return [*range(start, start + len(values))]
    ours, theirs = (
        [*map(tensors.read, each.reshape(len(each), -1)[:, :_KEY_VALUES])]
        for each in (values, whole)
    )
    numbers = {key: number for number, key in enumerate(theirs)}
    is_found = len(numbers) == len(theirs) and numbers.keys() >= {*ours}
    return [numbers[key] for key in ours] if is_found else None


class Layout:
    def __init__(self, wholes: Wholes, rank: int) -> None:
        self._wholes, self._rank = wholes, rank
        self._placed: dict[int, tuple[torch.Tensor, Piece]] = {}  # by id
        self._slices: dict[tuple[int, int], list[int]] = {}  # the last of so many, out of so many
        self._grown: dict[int, torch.Tensor] = {}  # with the ranks, as a router may have
        self._finder: Finder | None = None

    def settle(self, named: dict[str, torch.Tensor]) -> None:
        """A stage or an expert may have another name on one process, and is known by its values.

        Those count for nothing on a rank that has every name, or lacks only members of a list. If
        it has drawn some numbers less, one weight may well have got another's.
        """
        wholes = self._wholes.values.keys()
        members = lists.members(named.keys(), wholes, self._rank)
        trusts_names = bool(members) or named.keys() >= wholes
        for name, each in named.items():
            self._settle(self._among(members.get(name, [name]), name, each), each, trusts_names)
        self._wholes.release()

    def _among(self, names: list[str], own: str, weight: torch.Tensor) -> str:
        """Values that every rank may have drawn alike do not say which member it is."""
        if not names[1:] or hasattr(weight, "placements"):
            return names[0]
        with digests.unseen():
            found = self._wholes.name_of(weight)
        return found if found and found in names[1:] and found != own else names[0]

    def _settle(self, name: str, weight: torch.Tensor, trusts_names: bool) -> None:
        whole = self._wholes.values.get(name)
        piece = None
        if not hasattr(weight, "placements"):
            with digests.unseen():
                piece = None if trusts_names else self._renamed(weight, whole)
                piece = piece or self._place(name, weight, whole)
        elif whole is not None and whole.shape == weight.shape:
            piece = Piece(name, whole.numel(), _by_placement(weight))
        if piece is None:
            # Its further values are those that one process has drawn for other weights.
            if whole is not None and weight.numel() >= 2 * whole.numel():
                self._grown[id(weight)] = weight
            return
        self._placed[id(weight)], self._finder = (weight, piece), None
        with digests.unseen():
            at = piece.positions
            index = slice(at.start, at.stop) if isinstance(at, range) else at.long()
            values: Any = digests.readable(weight)
            due = self._wholes.values[piece.name].view(-1)[index].view(values.shape)
            if not torch.equal(*alike(values, due)):
                values.data.copy_(due)

    def _renamed(self, values: torch.Tensor, whole: torch.Tensor | None) -> Piece | None:
        size = values.numel()
        is_whole = whole is not None and whole.numel() == size
        if whole is not None and is_whole and torch.equal(*alike(values, whole.view_as(values))):
            return None
        other = self._wholes.name_of(values)
        return Piece(other, size, range(size)) if other else None

    def _place(self, name: str, values: torch.Tensor, whole: torch.Tensor | None) -> Piece | None:
        size = values.numel()
        if whole is not None and whole.numel() == size:
            return Piece(name, size, range(size))
        if whole is None or whole.dim() != values.dim() or whole.numel() < size:
            return None
        dims = [dim for dim in range(whole.dim()) if whole.shape[dim] != values.shape[dim]]
        if len(dims) != 1 or (slices := self._slices_of(values, whole, dims[0])) is None:
            return None
        positions = _numbered(whole.shape).index_select(dims[0], torch.tensor(slices))
        return Piece(name, whole.numel(), compact(positions))

    def _slices_of(self, values: torch.Tensor, whole: torch.Tensor, dim: int) -> list[int] | None:
        """A wrong guess makes another model, whose loss then shows that it cannot be compared."""
        own, count = key = values.shape[dim], whole.shape[dim]
        if (slices := _slices_by_values(values, whole, dim)) is not None:
            self._slices[key] = slices
        if key in self._slices or count % own:
            return self._slices.get(key)
        start = self._rank % (count // own) * own
        return [*range(start, start + own)]

    def pieces_of(self, tensor: torch.Tensor) -> list[Piece]:
        if id(tensor) in self._placed:
            return [self._placed[id(tensor)][1]]
        if id(tensor) in self._grown:
            return []
        if self._finder is None:
            shards = {
                piece.name: (values.detach().reshape(-1), piece)
                for weight, piece in self._placed.values()
                if not isinstance(piece.positions, range)
                and (values := digests.readable(weight)) is not None
            }
            self._finder = Finder(
                [
                    shards.get(name) or (x.view(-1), Piece(name, x.numel(), range(x.numel())))
                    for name, x in self._wholes.values.items()
                ]
            )
        values = digests.readable(tensor)
        found = [] if values is None else self._finder.pieces_of(values)
        self._wholes.release()
        return [each for each in found if each.name not in self._wholes.ambiguous]
