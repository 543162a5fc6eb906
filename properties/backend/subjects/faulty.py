"""Backends with one fault each. catalogue.toml says what must find it."""

import functools
from collections import deque
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from wrapping import OverGloo, register


class IgnoresRoot(OverGloo):
    def broadcast(self, tensors: Any, *_: Any, **__: Any) -> Any:
        return self.gloo.broadcast(tensors)


class AddsOwnFirst(OverGloo):
    def allreduce(self, tensors: Any, opts: Any = None, *_: Any, **__: Any) -> Any:
        if opts.reduceOp != dist.ReduceOp.SUM:
            return self.gloo.allreduce(tensors, opts)
        parts, rank = self.gathered(tensors[0]), self.rank()
        tensors[0].copy_(functools.reduce(torch.add, parts[rank:] + parts[:rank]))
        return self.gloo.barrier()


class UsesInputAsScratch(OverGloo):
    def reduce_scatter_single(self, output: Any, source: Any, opts: Any = None) -> Any:
        work = self.gloo._reduce_scatter_base(output, source, opts)
        work.wait()
        source.zero_()
        return work


class Later(dist.Work):
    """Does its last step when it is first waited for."""

    def __init__(self, step: Callable[[], object]) -> None:
        super().__init__()
        self.steps = [step]

    def wait(self, timeout: Any = None) -> bool:
        while self.steps:
            self.steps.pop()()
        return True


class FinishesTheOldest(OverGloo):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.pending: deque[Callable[[], object]] = deque()

    def allreduce(self, tensors: Any, opts: Any = None, *_: Any, **__: Any) -> Any:
        staged = tensors[0].clone()
        self.gloo.allreduce([staged], opts).wait()
        self.pending.append(lambda: tensors[0].copy_(staged))
        return Later(lambda: self.pending.popleft()())


class BarrierLacksARound(OverGloo):
    """A dissemination barrier that rounds the logarithm down."""

    def __init__(self, store: Any, *args: Any) -> None:
        super().__init__(store, *args)
        self.store, self.barriers = store, 0

    def barrier(self, *_: Any, **__: Any) -> Any:
        self.barriers += 1
        for level in range(self.size().bit_length() - 1):
            key = f"barrier/{self.barriers}/{level}"
            self.store.set(f"{key}/{(self.rank() + 2**level) % self.size()}", "")
            self.store.wait([f"{key}/{self.rank()}"])
        return Later(lambda: None)


register("finishes_the_oldest", FinishesTheOldest)
register("barrier_lacks_a_round", BarrierLacksARound)
register("ignores_root", IgnoresRoot)
register("adds_own_first", AddsOwnFirst)
register("uses_input_as_scratch", UsesInputAsScratch)
