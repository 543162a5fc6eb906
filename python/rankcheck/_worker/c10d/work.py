"""The Work and the future of calls on one of our groups."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Protocol

import torch
import torch.distributed as dist

from ..base import node
from ..base.channel import Message

Tensors = Sequence[torch.Tensor]

# An older torch's C++ holds only its own half of a Python Work, so we hold on to the last few.
_kept: collections.deque[object] = collections.deque(
    maxlen=0 if torch.__version__ >= "2.8" else 1024
)

after_wait: list[Callable[[], None]] = []  # for a script's interventions


class _Stream:
    """An NCCL call and its wait only queue work on the GPU. This is the host's view of that."""

    def __init__(self) -> None:
        self.has_calls = False  # that the host has not waited for
        self.after_wait: list[Callable[[], None]] = []  # for a script's observers
        self.skips: Callable[[Work], bool] | None = None  # for an intervention

    def wait(self) -> None:
        if self.has_calls:
            for listener in self.after_wait:
                listener()
            self.has_calls = False


stream = _Stream()


class Pending(Protocol):
    """A call that has been started."""

    is_done: bool
    source: int
    inputs: Tensors
    outputs: Tensors

    def wait(self) -> None: ...
    def poll(self) -> bool: ...
    def when_done(self, callback: Callable[[], None]) -> None: ...
    def drop(self) -> None: ...


class Carrier(Protocol):
    """What carries calls to the other ranks: the hub, or Gloo."""

    def start(
        self, call: Message, inputs: Tensors, outputs: Tensors, is_async: bool
    ) -> Pending: ...
    def give_way(self) -> None: ...
    def unmodelled(self, what: str) -> NoReturn: ...


class _LazyFuture(torch.futures.Future[Any]):
    """Its result arrives only when someone asks for it, so that a read before then shows."""

    work: Work

    def wait(self) -> Any:
        self.work.finish()
        return super().wait()

    def then(self, callback: Any) -> Any:
        if self.work.is_nccl:  # It runs a callback at once, whose kernels queue behind the call.
            self.wait()
        return super().then(callback)

    def done(self) -> bool:
        # NCCL's future is done as soon as the call is queued, whatever the tensors hold.
        return self.work.is_nccl or (self.work.is_completed() and super().done())

    def value(self) -> Any:
        return self.work.result() if self.work.is_nccl and not super().done() else super().value()


class Work(dist.Work):
    """`calls` are those that are done once this is. `then` puts their results in place."""

    def __init__(
        self,
        calls: Sequence[Pending],
        outputs: Tensors,
        is_nccl: bool,
        then: Sequence[Callable[[], None]] = (),
        only_queues: bool = False,
    ) -> None:
        super().__init__()
        self.calls, self.then = list(calls), list(then)
        self._outputs = outputs
        self.is_nccl, self.only_queues = is_nccl, only_queues
        _kept.append(self)

    def finish(self) -> None:
        for call in self.calls:
            call.wait()
        while self.then:
            self.then.pop(0)()
        stream.has_calls |= self.only_queues
        for listener in after_wait:
            listener()

    def _finish_on_host(self) -> bool:
        self.finish()
        if self.is_nccl:
            stream.wait()
        return True

    def wait(self, timeout: object = None) -> bool:
        if timeout:
            return self._finish_on_host()
        if self.only_queues and stream.skips and stream.skips(self):
            stream.has_calls = True
        else:
            self.finish()
        return True

    def is_completed(self) -> bool:
        return all(call.poll() for call in self.calls) and self._finish_on_host()

    def result(self) -> list[torch.Tensor]:
        return list(self._outputs)

    def _source_rank(self) -> int:
        return self.calls[-1].source

    source_rank = _source_rank

    def get_future(self) -> Any:
        future = _LazyFuture()
        future.work = self
        left, place = list(self.calls), (node.thread.current, node.thread.in_call)

        def advance() -> None:
            if left:
                return left.pop(0).when_done(advance)
            try:
                self.finish()
            except RuntimeError as error:
                future.set_exception(error)
            else:
                with node.on(*place):  # It runs the subject's callbacks.
                    future.set_result(self.result())

        advance()
        return future


class GlooPairWork(Work):
    """On Gloo a send or receive ends only in its first wait, and only while its Work lives."""

    def __init__(
        self,
        pending: Pending,
        outputs: Tensors,
        then: Sequence[Callable[[], None]],
        carrier: Carrier,
        call: Message,
    ) -> None:
        super().__init__([pending], outputs, False, then)
        if _kept:
            _kept.pop()
        self._carrier = carrier
        self._again = {
            key: call[key] for key in ("op", "root", "tag", "group", "members") if key in call
        }
        self._was_awaited = False

    def wait(self, timeout: object = None) -> bool:
        if self._was_awaited:
            self._carrier.start({**self._again, "in": [], "again": True}, (), (), False).wait()
        self._was_awaited = True
        return super().wait()

    def is_completed(self) -> bool:
        if not self._was_awaited:
            self._carrier.give_way()
        return self._was_awaited

    def get_future(self) -> Any:
        raise RuntimeError("on Gloo, a send or receive has no future")

    def __del__(self) -> None:
        self.calls[-1].drop()
