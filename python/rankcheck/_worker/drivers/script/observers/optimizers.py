"""Knows what torch.optim's optimizers hold, and calls back after each of their steps."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

from torch.optim.optimizer import register_optimizer_step_post_hook

from ....base import patches, table
from ....base.lines import Lines
from .. import events

_TRACED_STEPS = 3


class Optimizers:
    def __init__(self, on_step: Callable[[Any], None]) -> None:
        self._on_step = on_step
        self._is_stepping = False
        self._steps = 0
        self._held: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        events.observe("torch.optim.Optimizer.add_param_group", self._add)
        # Torch's hooks cannot tell that a step has raised. So we go round the wrapper that calls
        # them, which torch puts on each class, and keep a hook only to check that we miss nothing.
        patches.wrap("torch.optim.Optimizer.profile_hook_step", self._hook)
        register_optimizer_step_post_hook(self._require_seen)

    def holds(self, tensor: Any) -> bool:
        return id(tensor) in self._held

    def _add(self, add: Any, optimizer: Any, /, *_: Any, **__: Any) -> None:
        add()
        self._held.update(
            {id(x): x for group in optimizer.param_groups[-1:] for x in group["params"]}
        )

    def _hook(self, real: Any, step: Any) -> Any:
        hooked = real(step)

        @functools.wraps(hooked)
        def observed(*args: Any, **kwargs: Any) -> Any:
            return patches.observed(table.STEPS, "steps", self._step, hooked, *args, **kwargs)

        return observed

    def _step(self, step: Any, optimizer: Any, /, *_: Any, **__: Any) -> None:
        # An optimizer that wraps another, as ZeRO does, has not stepped until the outer one has.
        if self._is_stepping or not events.is_rank():
            return
        self._is_stepping = True
        self._steps += 1
        try:
            Lines.call_on(optimizer, step) if self._steps > _TRACED_STEPS else step()
        finally:
            self._is_stepping = False
        self._on_step(optimizer)

    def _require_seen(self, optimizer: Any, *_: Any) -> None:
        if events.is_rank() and not self._is_stepping:
            patches.lose(
                table.STEPS, f"its observer has missed a step of {type(optimizer).__name__}"
            )
