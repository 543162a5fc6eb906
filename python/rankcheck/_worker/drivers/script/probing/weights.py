"""Gives a probe the weights of the one process. That process itself leaves them for the others."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn import Module

from ....base import patches
from ....rank.life import seed_generators
from .. import events
from ..observers import digests
from . import forwards, guard
from .layout import Layout
from .models import Models, weights_in
from .pieces import Piece
from .stash import Stash
from .wholes import Wholes, Writer

_SEED = 0x5EED


class Weights:
    """A parameter that the rank holds by name is overwritten. One that lies in a flat shard is
    not, and is the same only since the run has started from the same seed."""

    def __init__(self, stash: Stash, rank: int, is_first: bool) -> None:
        self.models = Models()
        self.optimized: set[int] = set()  # ids
        self.named: dict[str, torch.Tensor] = {}
        self._stash, self._rank, self._is_first = stash, rank, is_first
        self._writer: Writer | None = None
        self._layout: Layout | None = None
        self._settled: set[bool] = set()  # for a forward that learns, or that does not
        seed_generators(_SEED)
        forwards.before.append(self._forward)
        patches.wrap("torch.optim.Optimizer.add_param_group", self._add)
        events.observe("torch.nn.Module.load_state_dict", lambda *_, **__: self._settled.clear())

    def _add(self, real: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        """Master copies and flat shards are most often made just after this."""
        real(optimizer, *args, **kwargs)
        self.optimized |= {id(x) for group in optimizer.param_groups for x in group["params"]}
        self._settled.clear()
        if torch.initial_seed() == _SEED:  # What ranks draw from here on is data.
            seed_generators(self._rank)
        if self.models.is_making and not self._is_first and events.is_rank():
            with guard():
                self._settle()

    def _forward(self, module: Module, _: Any) -> None:
        learns = torch.is_grad_enabled()
        if not self.models.is_making or (learns in self._settled and self.models.knows(module)):
            return
        self._settled.add(learns)
        if not self._is_first:
            self._settle()
        elif learns:
            with digests.unseen():
                self._writer, self.named = Writer(self._stash), self.models.survey(self.optimized)
                for name, each in self.named.items():
                    self._writer.add(name, each)

    def _settle(self) -> Layout:
        with digests.unseen():
            self._layout = self._layout or Layout(Wholes(self._stash), self._rank)
            self.named = self.models.survey(self.optimized)
        self._layout.settle(self.named)
        return self._layout

    def note_call(self, module: Module) -> None:
        """Just after its forward, when even a sharded module has whole weights."""
        for part in Module.modules(module) if self._writer else ():
            for attribute, each in weights_in(part):
                if self._writer and digests.readable(each) is not None:
                    self._writer.add(self.models.name(part, attribute), each)

    def pieces_of(self, tensor: torch.Tensor) -> list[Piece]:
        if writer := self._writer:
            self._writer = None
            writer.close()
            self._settle()
        with digests.unseen():
            return self._layout.pieces_of(tensor) if self._layout else []
