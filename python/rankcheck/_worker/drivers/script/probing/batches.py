"""Repeats one batch for ever: the rank's first, or those that earlier runs have left."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Mapping
from typing import Any

import torch

from ..observers import digests
from .stash import Stash


def _along(parts: list[torch.Tensor], own: Any) -> int:
    """The first dimension, unless the one process's own tensor shows that ranks split another."""
    for dim in range(1, parts[0].dim() * isinstance(own, torch.Tensor)):
        shape = [*parts[0].shape]
        shape[dim] = sum(each.shape[dim] for each in parts)
        if shape == [*own.shape]:
            return dim
    return 0


def _joined(parts: list[Any], own: Any) -> Any:
    first = parts[0]
    if isinstance(first, torch.Tensor) and first.dim():
        return torch.cat(parts, _along(parts, own))
    if isinstance(first, Mapping):
        return {key: _joined([each[key] for each in parts], own.get(key)) for key in first}
    if isinstance(first, list) and not isinstance(next(iter(first), None), (torch.Tensor, list)):
        return [item for each in parts for item in each]
    if type(first) in (list, tuple):
        return type(first)(_joined(each, mine) for mine, *each in zip(own, *parts, strict=True))
    return first


class Batches:
    def __init__(self, stash: Stash, keep: str | None, use: list[str], copies: int) -> None:
        """The rank's first batch is left under the name `keep`. Those in `use` are joined."""
        self._stash, self._keep, self._use, self._copies = stash, keep, use, copies

    def _parts(self, site: str, own: Any) -> list[Any]:
        if self._keep:
            self._stash.keep(f"{self._keep} {site}", own)
        # Ranks that hold parts of one model have one batch, which counts once.
        found = dict.fromkeys(self._stash.get(f"{name} {site}") for name in self._use)
        # A rank may keep its data on its GPU, and never make that the current one.
        gpu = next((x.device for x in digests.found_in(own, (torch.Tensor,)) if x.is_cuda), None)
        with torch.cuda.device(gpu) if gpu else contextlib.nullcontext():
            return [pickle.loads(each) for each in [*found] * self._copies if each is not None]

    def samples(self, site: str, own: list[Any]) -> list[Any]:
        return [sample for part in self._parts(site, own) for sample in part] or own

    def batch(self, site: str, own: Any) -> Any:
        parts = self._parts(site, own)
        return _joined(parts, own) if parts[1:] else next(iter(parts), own)

    def overwrite(self, site: str, own: dict[str, torch.Tensor]) -> None:
        """The objects stay, so whoever holds one sees the new values."""
        for key, values in self.batch(site, own).items():
            if key in own and own[key].dtype == values.dtype:
                own[key].data = values.to(own[key].device)
