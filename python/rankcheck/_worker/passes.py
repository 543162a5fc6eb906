"""Reads one pass over a sampler into plain data."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from .channel import Message

_INT64 = range(-(2**63), 2**63)
# A sampler that says it is longer than the task's limit is believed up to here.
_MAX_BELIEVED = 1 << 17


def _index(item: Any) -> int:
    if isinstance(item, bool) or getattr(item, "ndim", 0) != 0:
        raise TypeError(f"the sampler yields a {type(item).__name__} where an index is due")
    number = item.item() if hasattr(item, "ndim") else item
    if isinstance(number, bool) or not hasattr(number, "__index__"):
        raise TypeError(f"the sampler yields {item!r:.60}, which is not an integer")
    return max(_INT64[0], min(_INT64[-1], operator.index(number)))


def _indices(items: list[Any]) -> list[int]:
    if set(map(type, items)) == {int} and min(items) in _INT64 and max(items) in _INT64:
        return items
    return [_index(item) for item in items]


def _is_batch(item: Any) -> bool:
    if hasattr(item, "ndim"):
        return bool(item.ndim > 0)
    return isinstance(item, Iterable) and not isinstance(item, (str, bytes))


def length_of(sampler: Any) -> int | None:
    """A length that is not implemented is no length, as for a DataLoader."""
    try:
        return len(sampler) if hasattr(sampler, "__len__") else None
    except NotImplementedError:
        return None


def read(sampler: Any, limit: int, length: int | None = None) -> Message:
    """Stops soon after `limit` indices, since a sampler may never end."""
    items: Iterator[Any] = iter(sampler)
    most_items = min(length or 0, _MAX_BELIEVED)
    head = list(islice(items, 1))
    found: Message = {} if length is None else {"length": length}
    if not (head and _is_batch(head[0])):
        indices = head + list(islice(items, max(limit, most_items)))
        return {**found, "indices": _indices(indices), "cut": len(indices) > max(limit, most_items)}

    indices = []
    sizes: list[int] = []
    while head and (max(len(indices), len(sizes)) <= limit or len(sizes) <= most_items):
        if not _is_batch(head[0]):
            raise TypeError("the sampler yields both batches and single indices")
        # Copied at once: a sampler may fill one list again and again.
        batch = head[0].tolist() if hasattr(head[0], "tolist") else list(islice(head[0], limit))
        indices += batch
        sizes.append(len(batch))
        head = list(islice(items, 1))
    return {**found, "indices": _indices(indices), "batches": sizes, "cut": bool(head)}


def count(found: Message) -> int:
    return len(found["batches" if "batches" in found else "indices"])
