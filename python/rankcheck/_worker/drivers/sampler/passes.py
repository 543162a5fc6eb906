"""Reads one pass over a sampler into plain data."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sized
from itertools import chain, islice
from typing import Any

from ...base.channel import Message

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


def is_batch(item: Any) -> bool:
    if hasattr(item, "ndim"):
        return bool(item.ndim > 0)
    return isinstance(item, (list, Iterable)) and not isinstance(item, (str, bytes))


def start(sampler: Any) -> Iterator[Any]:
    """Calls `iter` on the sampler once, as a loader does. Another call might start it again."""
    return chain(sampler)


def _copy(batch: Any, limit: int) -> list[Any]:
    if not is_batch(batch):
        raise TypeError("the sampler yields both batches and single indices")
    return batch.tolist() if hasattr(batch, "tolist") else list(islice(batch, limit))


def read(sampler: Any, limit: int, length: int | None = None) -> Message:
    """Stops soon after `limit` indices, since a sampler may never end."""
    items = start(sampler)
    most_items = min(length or 0, _MAX_BELIEVED)
    head = list(islice(items, 1))
    found: Message = {} if length is None else {"length": length}
    if not head or type(head[0]) is int or not is_batch(head[0]):
        indices = head + list(islice(items, max(limit, most_items)))
        return {**found, "indices": _indices(indices), "cut": len(indices) > max(limit, most_items)}

    indices = []
    batches: list[Any] = []  # as they are now
    copies = []  # as they were yielded
    is_cut = True
    for batch in chain(head, items):
        if len(batches) > most_items and max(len(indices), len(batches)) > limit:
            break
        copy = batch[:limit] if type(batch) is list else _copy(batch, limit)
        batches.append(batch)
        copies.append(copy)
        indices += copy
    else:
        is_cut = False
    if set(map(type, batches)) != {list} or batches != copies:
        for number, (batch, copy) in enumerate(zip(batches, copies, strict=True)):
            if isinstance(batch, Sized) and _copy(batch, limit) != copy:
                found["refilled"] = number
                break
    sizes = list(map(len, copies))
    return {**found, "indices": _indices(indices), "batches": sizes, "cut": is_cut}


def count(found: Message) -> int:
    return len(found["batches" if "batches" in found else "indices"])
