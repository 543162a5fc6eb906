"""Watches autograd's engine, through which every backward pass goes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from ....base import patches, table
from .. import events

Hook = Callable[[torch.Tensor], torch.Tensor | None]

_ARGUMENTS = "grad_tensors", "keep_graph", "create_graph", "inputs"


@dataclass
class Graph:
    roots: list[Any]  # tensors, or else gradient edges
    accumulates: bool = True  # into its leaves; or else it returns their gradients
    wanted: tuple[Any, ...] = ()  # those, if it names any
    is_differentiable: bool = False  # whether the gradients get a graph of their own

    @functools.cached_property
    def nodes(self) -> list[Any]:
        """In an order that depends only on the graph."""
        todo = [getattr(root, "grad_fn", getattr(root, "node", None)) for root in self.roots]
        seen: dict[Any, None] = {}
        while todo:
            if (node := todo.pop()) is not None and node not in seen:
                seen[node] = None
                todo += [each for each, _ in node.next_functions]
        return list(seen)

    @property
    def leaves(self) -> list[torch.Tensor]:
        return [node.variable for node in self.nodes if node.name().endswith("AccumulateGrad")]

    @property
    def loss(self) -> torch.Tensor | None:
        return next((root for root in self.roots if isinstance(root, torch.Tensor)), None)

    def may_communicate(self) -> bool:
        """Torch's own operators do not."""
        custom = torch.autograd.function.BackwardCFunction
        return any(isinstance(node, custom) or "CppNode" in node.name() for node in self.nodes)


@contextlib.contextmanager
def hooked(tensor: torch.Tensor, hook: Hook) -> Iterator[None]:
    """The hook gets the gradient before the script's own hooks do, which may reduce it."""
    with tensor.register_hook(hook):
        hooks: Any = tensor._backward_hooks
        for key in list(hooks)[:-1]:
            hooks[key] = hooks.pop(key)
        yield


class _Engine:
    def __init__(self, watch: Callable[[Graph, Callable[[], Any]], None], engine: Any) -> None:
        self._watch, self._engine = watch, engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        run = self._engine.run_backward
        return patches.observed(table.STEPS, "backward passes", self._observe, run, *args, **kwargs)

    def _observe(self, run: Any, tensors: Any, *more: Any, **given: Any) -> None:
        if events.is_rank():
            given |= zip(_ARGUMENTS, more, strict=False)
            graph = Graph(
                list(tensors),
                given.get("accumulate_grad", True),
                tuple(given.get("inputs") or ()),
                given.get("create_graph", False),
            )
            self._watch(graph, run)


def watch(observer: Callable[[Graph, Callable[[], Any]], None]) -> None:
    """The observer gets each pass's graph, and a function that runs it."""
    patches.change(
        "torch.autograd.Variable._execution_engine", functools.partial(_Engine, observer)
    )
