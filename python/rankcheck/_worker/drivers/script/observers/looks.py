"""A close look at one of the first backward passes, which is too slow for all of them.

It sees each weight as the forward has used it, even if it is gathered only for that, and the rank's
own gradient before anything reduces it.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch

from ....gpus import graphs
from .. import events
from . import digests
from .backwards import Graph, hooked

# Gets a graph and the weights in it, and hooks them until the stack is closed.
Meddler = Callable[[Graph, list[torch.Tensor], contextlib.ExitStack], None]


def size_of(weight: torch.Tensor) -> int:
    values = digests.readable(weight)
    return 0 if values is None else values.numel()


class Look:
    def __init__(self, meddlers: list[Meddler], is_told: bool) -> None:
        self.hooks = contextlib.ExitStack()
        self.has_overflown = False
        self._meddlers, self.is_told = meddlers, is_told
        self._watched: set[str] = set()
        self._seen: dict[str, tuple[torch.Tensor, int, digests.Digest, digests.Digest]] = {}

    def add(self, graph: Graph, leaves: dict[str, torch.Tensor]) -> None:
        """A pass may start others, as for a checkpointed layer."""
        leaves = {name: leaf for name, leaf in leaves.items() if name not in self._watched}
        self._watched.update(leaves)
        with torch._C.DisableTorchFunction():
            for meddle in self._meddlers:
                meddle(graph, list(leaves.values()), self.hooks)
            for name, leaf in leaves.items() if self.is_told else ():
                self.hooks.enter_context(hooked(leaf, functools.partial(self._take, name, leaf)))

    def _take(self, name: str, leaf: torch.Tensor, gradient: torch.Tensor | None) -> None:
        kept = graphs.pinned_down(gradient) if graphs.is_capturing() else gradient
        graphs.launch(lambda: self._see(name, leaf, kept) if self.is_told else None)

    def _see(self, name: str, leaf: torch.Tensor, gradient: torch.Tensor | None) -> None:
        with events.guard("gradients"), digests.unseen():
            value, own = digests.of_tensor(leaf), digests.of_tensor(gradient)
            self._seen[name] = leaf, size_of(leaf), value, own
            self.has_overflown |= not digests.is_finite(gradient)

    def tell(self, **facts: Any) -> None:
        if not (self.is_told and self._seen):
            return
        leaves, sizes, values, gradients = map(list, zip(*self._seen.values(), strict=True))
        events.tell(
            "look",
            names=list(self._seen),
            sizes=sizes,
            values=values,
            gradients=gradients,
            are_gathered=[size_of(each) != size for each, size in zip(leaves, sizes, strict=True)],
            **facts,
        )
