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


def _tables_in(batch: Any) -> list[torch.Tensor]:
    return [
        each for each in digests.data_in(batch) if isinstance(each, torch.Tensor) and each.dim()
    ]


class Rows:
    def __init__(self) -> None:
        self._left = _MOST
        self._batch: Any = None  # the last that a loader gave
        self._place: int | None = None  # of the table that is followed

    def note_batch(self, batch: Any) -> None:
        self._batch = batch if self._left else None

    def tell(self, inputs: Any) -> None:
        if not self._left:
            return
        tables = _tables_in(inputs) + _tables_in(self._batch)
        if self._place is None and tables:
            # The first may have a row for each point or edge, of which many are alike. Labels come
            # last, since a few may differ by chance.
            others = sorted(range(1, len(tables)), key=lambda place: tables[place].dim() == 1)
            self._place = next((x for x in (0, *others) if self._is_varied(tables[x])), 0)
        if self._place is not None and self._place < len(tables):
            rows = self._digests(tables[self._place])
            self._left -= len(rows)
            events.tell("rows", rows=rows)

    def _is_varied(self, table: torch.Tensor) -> bool:
        rows = self._digests(table)
        return len(set(rows)) == len(rows)

    def _digests(self, table: torch.Tensor) -> list[int]:
        """Without the zeros that pad a sample to the longest of its batch."""
        rows: Iterable[torch.Tensor] = table[: self._left]
        return [zlib.crc32(tensors.read(row).rstrip(b"\0")) for row in rows]
