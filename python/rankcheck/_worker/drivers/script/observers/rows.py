"""The first rows that a rank trains on. They stand for its samples, which may have no indices, or
ones that mean another sample on each rank.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from typing import Any

import torch

from ....base import tensors
from .. import events
from . import digests

_MOST = 512


def tables_in(batch: Any) -> list[torch.Tensor]:
    return [
        each for each in digests.data_in(batch) if isinstance(each, torch.Tensor) and each.dim()
    ]


class Rows:
    def __init__(self) -> None:
        self._left = _MOST
        self._batch: Any = None  # the last that a loader gave
        # Of the table that is followed: whether it is the loader's, and its position there.
        self._place: tuple[bool, int] | None = None

    def note_batch(self, batch: Any) -> None:
        self._batch = batch if self._left else None

    def tell(self, inputs: Any) -> None:
        if not self._left:
            return
        self._place = self._place or self._choose(inputs)
        if self._place is None:
            return
        is_loaders, position = self._place
        for table in tables_in(self._batch if is_loaders else inputs)[position : position + 1]:
            rows = self._digests(table)
            self._left -= len(rows)
            events.tell("rows", rows=rows)

    def _choose(self, inputs: Any) -> tuple[bool, int] | None:
        tables = {
            (is_loaders, position): table
            for is_loaders, batch in ((False, inputs), (True, self._batch))
            for position, table in enumerate(tables_in(batch))
        }
        if not tables:
            return None
        # The first may have a row for each point or edge, of which many are alike. Labels come
        # last, since a few may differ by chance.
        first, *others = tables
        others.sort(key=lambda place: tables[place].dim() == 1)
        return next((x for x in (first, *others) if self._is_varied(tables[x])), first)

    def _is_varied(self, table: torch.Tensor) -> bool:
        rows = self._digests(table)
        return len(set(rows)) == len(rows)

    def _digests(self, table: torch.Tensor) -> list[int]:
        """Without the zeros that pad a sample to the longest of its batch."""
        rows: Iterable[torch.Tensor] = table[: self._left]
        return [zlib.crc32(tensors.read(row).rstrip(b"\0")) for row in rows]
