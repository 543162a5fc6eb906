"""Joins a rank's forward passes, backward passes and optimizers into its steps."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import torch

from ....base.channel import Message
from ....c10d import calls
from ....gpus import graphs
from ....rank.world import calls_made
from .. import events
from . import backwards, digests
from .backwards import Graph
from .forwards import Fed, Forwards
from .looks import Look, Meddler
from .optimizers import Optimizers
from .steps import Steps

# Close looks go on until so many steps have been taken, or there have been so many passes.
_STEPS_LOOKED_AT = 3
_MOST_LOOKS = 48


class Training:
    def __init__(self, is_tracing: bool) -> None:
        self.forwards = Forwards()
        self.steps = Steps(is_tracing)
        self.before: list[Callable[[], None]] = []  # each backward pass
        self.begun: list[Callable[[Graph, Fed], None]] = []  # once its round is known
        self.after: list[Callable[[], None]] = []
        self.meddlers: list[Meddler] = []  # for interventions
        self.passes = 0
        self._is_looking = True
        self._has_modules = False  # A pass may belong to a forward from before the last pass.
        self._look: Look | None = None  # during a pass
        self._calls = 0  # that had been made when the last pass ended
        # Parameters that a graph has had, though no module that was called holds them.
        self._strays: weakref.WeakValueDictionary[int, torch.Tensor] = weakref.WeakValueDictionary()
        backwards.watch(self._backward)
        self._optimizers = Optimizers(self._stepped)
        events.observe("torch.nn.Module.load_state_dict", self._load)
        calls.before.append(self._call)

    def passes_begun(self) -> int:
        """With one whose forward has been made."""
        return self.passes + self.forwards.has_learnt()

    def end(self) -> None:
        with events.guard("weights"), digests.unseen():
            self.steps.end()

    def _stepped(self, optimizer: Any) -> None:
        def note() -> None:
            with events.guard("steps"), digests.unseen():
                self.steps.optimizer_stepped(optimizer)

        graphs.launch(note)

    def _load(self, *_: Any, **__: Any) -> None:
        with digests.unseen():
            self.steps.note_load()

    def _call(self) -> None:
        if self._is_looking and self._look is None:
            with events.guard("weights"), digests.unseen():
                self.steps.note_call()

    def _is_declared(self, leaf: torch.Tensor) -> bool:
        return isinstance(leaf, torch.nn.Parameter) or self._optimizers.holds(leaf)

    def _leaves(self, graph: Graph, fed: Fed | None) -> list[torch.Tensor]:
        """Those that are weights. Beside modules, any other is an input or an activation."""
        if fed is not None and not self._has_modules:
            return graph.leaves
        given = {id(each) for own in fed.parameters.values() for each in own} if fed else set()
        return [x for x in graph.leaves if self._is_declared(x) or id(x) in given]

    def _named(self, leaves: list[torch.Tensor], names: dict[int, str]) -> dict[str, torch.Tensor]:
        return {names[key]: x for x in leaves if (key := id(digests.unwrapped(x))) in names}

    def _is_part_of_forward(self, graph: Graph) -> bool:
        """It takes gradients by the inputs, such as forces or those of a penalty."""
        has_modules = self._has_modules or self.forwards.has_learnt()
        is_used = self.forwards.is_inside() or (graph.is_differentiable and has_modules)
        return (
            is_used
            and not graph.accumulates
            and all(
                isinstance(x, torch.Tensor)
                and digests.unwrapped(x) is x
                and not self._is_declared(x)
                for x in graph.wanted
            )
        )

    def _backward(self, graph: Graph, run: Callable[[], Any]) -> None:
        if self._look is not None:
            return self._look_into(graph, self._look)
        if self._is_part_of_forward(graph):
            return self._run(graph, run, Look([], False), {})
        if graphs.is_capturing():
            return self._capture(graph, run)
        leaves, facts = self._begin(graph)
        self._run(graph, run, look := Look(self.meddlers, self._is_looking), leaves)
        self._end(look, facts)
        for listener in self.after:
            listener()

    def _begin(self, graph: Graph) -> tuple[dict[str, torch.Tensor], Message]:
        """Returns the weights in the graph, if it is walked, and what a look is to tell."""
        for listener in self.before:
            listener()
        fed = self.forwards.take()
        self._has_modules |= bool(fed.parameters)
        is_walked = self._is_looking or bool(self.meddlers) or not fed.parameters
        leaves = self._leaves(graph, fed) if is_walked else []
        self._strays.update({id(x): x for x in leaves if self._is_declared(x)})
        given = [each for own in fed.parameters.values() for each in own]
        with digests.unseen():
            known = [*given, *leaves, *(() if is_walked else self._strays.values())]
            weights = self.steps.names.of(map(digests.unwrapped, known))
            loss = digests.of_tensor(graph.loss)
            self.steps.begin_backward(weights, fed.batch, loss)
            self.passes += 1
            self._is_looking &= self.steps.taken < _STEPS_LOOKED_AT and self.passes <= _MOST_LOOKS
            facts = self._facts(graph, fed) if self._is_looking else {}
        for watcher in self.begun:
            watcher(graph, fed)
        self.forwards.counts_calls = self._is_looking
        named = self._named(leaves, {id(x): name for name, x in weights.items()})
        return named, {"loss": loss, **facts}

    def _run(
        self, graph: Graph, run: Callable[[], Any], look: Look, leaves: dict[str, torch.Tensor]
    ) -> None:
        self._look, self.forwards.is_paused = look, True
        try:
            with look.hooks:
                look.add(graph, leaves)
                run()
        finally:
            self._look, self.forwards.is_paused = None, False

    def _end(self, look: Look, facts: Message) -> None:
        with digests.unseen():
            look.tell(step=self.steps.taken, **facts)
            self.steps.end_backward(look.has_overflown)
        self._calls = calls_made() if self._is_looking else 0

    def _capture(self, graph: Graph, run: Callable[[], Any]) -> None:
        """The pass takes place at each replay, with all that its hooks have done now.

        One that only returns its gradients is most often replayed within another, which is hooked.
        """
        look, facts = Look(self.meddlers, self._is_looking), {}

        def begin() -> None:
            with events.guard("CUDA graphs"):
                facts.update(self._begin(graph)[1])
            look.is_told, look.has_overflown = look.is_told and self._is_looking, False

        def end() -> None:
            with events.guard("CUDA graphs"):
                self._end(look, facts)

        with digests.unseen():
            leaves = self.steps.names.of(self._leaves(graph, None)) if graph.accumulates else {}
        graphs.repeat_on_replay(lambda: None if self._look else begin())
        self._run(graph, run, look, leaves)
        graphs.repeat_on_replay(lambda: None if self._look else end())

    def _look_into(self, graph: Graph, look: Look) -> None:
        """For a pass within another."""
        if self._is_looking or self.meddlers:
            look.add(graph, self.steps.names.of(self._leaves(graph, None)))

    def _facts(self, graph: Graph, fed: Fed) -> dict[str, bool]:
        has_called = calls_made() > self._calls
        if fed.calls is None:
            communicates = has_called and graph.may_communicate()
        else:
            communicates = calls_made() > fed.calls
        return {
            "communicates": communicates,
            "has_exchanged": calls.exchanges > 0,
            "is_stage": has_called and (graph.loss is None or graph.loss.numel() != 1),
            "has_modules": self._has_modules,
        }
