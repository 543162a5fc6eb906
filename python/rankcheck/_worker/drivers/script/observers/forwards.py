"""Watches the calls of modules: which have learnt since the last backward pass, and from what."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch

from ....base import patches, table
from ....base.lines import IS_COSTLY, Lines, is_users
from ....gpus import graphs
from ....rank.world import calls_made
from .. import events
from . import digests
from .evaluations import Evaluations
from .rows import Rows


@dataclass
class Fed:
    """What the forward passes before one backward pass have used."""

    parameters: dict[int, list[torch.Tensor]] = field(default_factory=dict)  # by their module's id
    batch: digests.Digest = None
    calls: int | None = None  # that the rank had made when the first began


def _trained_in(model: torch.nn.Module) -> list[torch.Tensor]:
    """As parameters() gives them, which spends most of its time on their names."""
    found: list[torch.Tensor] = []
    todo: list[Any] = [model]
    seen: set[int] = set()
    while todo:
        if (module := todo.pop()) is not None and id(module) not in seen:
            seen.add(id(module))
            if module._parameters:
                found += module._parameters.values()
            if module._modules:
                todo += reversed([*module._modules.values()])
    return [each for each in found if each is not None and each.requires_grad]


def _is_frozen(model: torch.nn.Module, inputs: Any) -> bool:
    """A model that needs autograd to compute its output is evaluated so, and not under no_grad."""
    with digests.unseen():
        if any(each.requires_grad for each in model.parameters()):
            return False
        return not any(each.requires_grad for each in digests.found_in(inputs, (torch.Tensor,)))


class _OfThread(threading.local):
    is_inside = False


class Forwards:
    current: ClassVar[Forwards | None] = None  # this process's

    def __init__(self) -> None:
        self.before: list[Callable[[], None]] = []  # for interventions
        self.on_inputs: list[Callable[[Any], None]] = []
        self.is_paused = False  # A backward pass may repeat a forward, and that has no new batch.
        self.counts_calls = True
        self.evaluations = Evaluations()
        self._fed = Fed()
        self._thread = _OfThread()
        self._rows = Rows()
        # For a forward that does not learn, and for one that does.
        self._has_fresh_batch = [False, False]
        Forwards.current = self
        watch_modules()

    def note_batch(self, batch: Any) -> None:
        self._rows.note_batch(batch)
        self._has_fresh_batch = [True, True]

    def has_learnt(self) -> bool:
        return bool(self._fed.parameters)

    def is_inside(self) -> bool:
        return self._thread.is_inside

    def take(self) -> Fed:
        """At a backward pass, which has had a forward even if no module was called."""
        self._use_batch(True)
        self.evaluations.end_stretch()
        fed, self._fed = self._fed, Fed()
        return fed

    def _call(self, call: Any, module: Any, /, *args: Any, **kwargs: Any) -> None:
        if not events.is_rank():
            return
        learns = torch.is_grad_enabled()
        is_wrapper = isinstance(module, torch.nn.parallel.DistributedDataParallel)
        # What DDP says before it calls its module is about weights, and not about activations.
        if learns and self.counts_calls and self._fed.calls is None and not is_wrapper:
            self._fed.calls = None if self.is_paused else calls_made()
        if self.is_paused or self._thread.is_inside:
            return
        if next(module.parameters(), None) is None:
            return
        learns = learns and not _is_frozen(module, (args, kwargs))
        begin = self._capture if graphs.is_capturing() else self._begin
        # If we see no data in its arguments, we may in those of its parts.
        if not begin(module, (args, kwargs), learns):
            return
        self._thread.is_inside = True
        run = call if self.counts_calls else functools.partial(Lines.call_on, module, call)
        try:
            run() if learns else self.evaluations.forward(module, (args, kwargs), run)
        finally:
            self._thread.is_inside = False

    def _begin(self, module: torch.nn.Module, inputs: Any, learns: bool) -> bool:
        self._use_batch(learns)
        return not learns or self._feed(module, inputs)

    def _capture(self, module: torch.nn.Module, inputs: Any, learns: bool) -> bool:
        """The forward takes place at each replay, on what its inputs hold by then."""
        with digests.unseen():
            data = graphs.pinned_down(digests.data_in(inputs))

        def replayed() -> None:
            if not (self.is_paused or self._thread.is_inside):
                with patches.guard(table.BATCHES, "CUDA graphs"):
                    self._begin(module, data, learns)

        graphs.repeat_on_replay(replayed)
        return not learns or bool(data)

    def _use_batch(self, learns: bool) -> None:
        if self._has_fresh_batch[learns]:
            self._has_fresh_batch[learns] = False
            events.tell("forward", learns=learns)

    def _feed(self, module: torch.nn.Module, inputs: Any) -> bool:
        fed = self._fed
        for listener in self.before[:]:
            listener()
        with digests.unseen():
            if id(module) not in fed.parameters:
                fed.parameters[id(module)] = _trained_in(module)
            if (digest := digests.of_batch(inputs)) is None:
                return False
            if fed.batch is None:
                self._rows.tell(inputs)
        for watcher in self.on_inputs:
            watcher(inputs)
        fed.batch = digests.of_parts(fed.batch, digest)
        return True


def _observed(real: Any) -> Any:
    """Most calls are of a model's parts, of which there may be thousands in a step."""

    @functools.wraps(real)
    def call(module: Any, /, *args: Any, **kwargs: Any) -> Any:
        own = Forwards.current
        if own and (not own._thread.is_inside or own.counts_calls):
            return patches.observed(
                table.BATCHES, "modules", own._call, real, module, *args, **kwargs
            )
        if IS_COSTLY and (sys.gettrace() or is_users(module)):
            return Lines.call_on(module, real, module, *args, **kwargs)
        return real(module, *args, **kwargs)

    return call


@functools.cache
def watch_modules() -> None:
    """Best in a host. The change touches each of hundreds of subclasses, which a fork must copy."""
    patches.change("torch.nn.Module.__call__", _observed)
