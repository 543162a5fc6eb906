"""Gives the script one batch over and over, so that any number of micro-batches is the same.

The point has `keep`, `use` and `copies`, as Batches takes them, and the batches' `source`:
- "loader": samples are put in before they are collated, so padding and counts come out right;
- "variables": they are overwritten when the model is called;
- a function, as "file:line": they are overwritten as it returns;
- "unknown": the rank finds out, and tells.
With `keeps_length`, a loader's short batch stays short.
"""

from __future__ import annotations

import functools
from typing import Any

import torch

from ....base import patches, table, where
from .. import events
from ..observers import Observers
from ..probing import chance, forwards, guard, sources
from ..probing.batches import Batches
from ..probing.stash import Stash
from . import Intervention


class _Freeze:
    def __init__(self, freeze: Intervention, observers: Observers) -> None:
        self._freeze, self._source = freeze, freeze.point["source"]
        terms = (freeze.point[key] for key in ("keep", "use", "copies"))
        self._batches = Batches(Stash(freeze.folder), *terms)
        self._datasets: list[Any] = []
        self._sites: dict[str, int] = {}  # the lines that call a model
        self._has_loaded = False
        self._scout = sources.Scout() if self._source == "unknown" else None
        if self._source == "loader":
            observers.loaders.after.append(self._load)
            patches.wrap(f"{table.LOADER_ITERATOR}.__init__", self._iterate)
            patches.wrap(f"{table.FETCH}._BaseDatasetFetcher.__init__", self._make_fetcher)
        elif self._source not in ("unknown", "variables"):
            sources.on_returns(self._return)
        forwards.before.append(self._forward)

    def _number(self, dataset: Any) -> int:
        if not any(each is dataset for each in self._datasets):
            self._datasets.append(dataset)
        return [each is dataset for each in self._datasets].index(True)

    def _iterate(self, real: Any, iterator: Any, loader: Any, /, *args: Any, **kwargs: Any) -> None:
        self._number(loader.dataset)  # before its workers are forked
        real(iterator, loader, *args, **kwargs)

    def _make_fetcher(self, real: Any, fetcher: Any, /, *args: Any, **kwargs: Any) -> None:
        real(fetcher, *args, **kwargs)
        site = f"loader {self._number(fetcher.dataset)}"
        fetcher.collate_fn = functools.partial(
            self._collate, site, fetcher.auto_collation, fetcher.collate_fn
        )

    def _collate(self, site: str, has_samples: bool, collate: Any, own: Any) -> Any:
        given = own
        with guard():
            if has_samples and isinstance(own, list):
                given = self._batches.samples(site, own)
                given = given[: len(own) if self._freeze.point.get("keeps_length") else None]
            else:
                given = self._batches.batch(site, own)
            chance.reseed(collate)
        return collate(given)

    def _load(self) -> None:
        self._has_loaded = True

    def _return(self, name: str, data: list[torch.Tensor]) -> None:
        if name == self._source:
            self._freeze.fire()
            self._batches.overwrite("function", dict(enumerate(data)))  # type: ignore[arg-type]
            chance.reseed()

    def _forward(self, _: torch.nn.Module, inputs: Any) -> None:
        if self._source == "loader" and self._has_loaded:
            self._freeze.fire()
        if not torch.is_grad_enabled():
            return
        if self._scout and sources.data_in(inputs):
            found, self._scout = self._scout.source_of(inputs), None
            self._source = found or "variables"
            events.tell("source", source=self._source)
            if found:
                self._freeze.end()
        if self._source == "variables" and (own := sources.variables(inputs)):
            self._freeze.fire()
            site = self._sites.setdefault(where.caller(), len(self._sites))
            self._batches.overwrite(f"call {site}", own)


def arm(freeze: Intervention, observers: Observers) -> None:
    forwards.install()
    _Freeze(freeze, observers)
