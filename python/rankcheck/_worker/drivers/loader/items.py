"""Finds the sample ids, and any noise, in what a loader yields."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ..sampler import passes


class ItemError(TypeError):
    """The item is in no form that holds ids."""


def _is_record(item: Any) -> bool:
    return isinstance(item, (Mapping, tuple))


def _is_collated_tuple(item: Any) -> bool:
    """Torch collates tuples into a list of columns, and turns a lone one into a list."""
    if not isinstance(item, list) or not item or _is_record(item[0]):
        return False
    return passes.is_batch(item[0]) or any(type(each) is not type(item[0]) for each in item[1:])


def parts(item: Any, key: str) -> tuple[Any, Any]:
    """An id or a batch of them, and the noise or None."""
    if isinstance(item, Mapping):
        if key not in item:
            raise ItemError(
                f"its items have no '{key}', but {', '.join(map(repr, item)):.200}. "
                "Name the entry that holds the ids with the contract key `key`"
            )
        return item[key], item.get("noise")
    if (isinstance(item, tuple) and item) or _is_collated_tuple(item):
        return parts(item[0], key)
    if isinstance(item, list) and item and _is_record(item[0]):
        ids, noise = zip(*(parts(each, key) for each in item), strict=True)
        return list(ids), None if noise[0] is None else list(noise)
    if not (hasattr(item, "__index__") or passes.is_batch(item)):
        raise ItemError(
            f"it yields {item!r:.60}. An item must be an integer id or a batch of them, or a dict "
            "or tuple that holds those"
        )
    return item, None


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def samples(ids: Any, noise: Any) -> Iterable[tuple[Any, str | None]]:
    """Each id with its noise as text. Noise that is one for a whole batch goes with its first."""
    if not passes.is_batch(ids):
        return [(_plain(ids), None if noise is None else repr(_plain(noise)))]
    if not hasattr(ids, "__len__"):
        return []  # Reading it would use it up.
    ids, noise = _plain(ids), _plain(noise)
    if not (isinstance(noise, (list, tuple)) and len(noise) == len(ids)):
        noise = [noise, *[None] * len(ids)]
    texts = (None if each is None else repr(_plain(each)) for each in noise)
    return list(zip(map(_plain, ids), texts, strict=False))
