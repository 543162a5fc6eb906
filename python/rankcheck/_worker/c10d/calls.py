"""What one of our groups does with a call: describes it, and hands it to a carrier."""

from __future__ import annotations

import contextlib
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ..base import node, tensors
from ..base.channel import Message
from . import staging
from .nccl import Nccl
from .work import Carrier, GlooPairWork, Pending, Tensors, Work, stream

_unawaited: weakref.WeakSet[Calls] = weakref.WeakSet()  # may have async calls on NCCL
_batch_numbers = itertools.count()
made = 0  # on all our groups, apart from making them
exchanges = 0  # those of them that were all-to-all
reduced: set[str] = set()  # the dtypes in which values have been added up
before: list[Callable[[], None]] = []  # for a script's observers
# While a CUDA graph is captured, this takes what its replays are to do.
put_off: Callable[[Callable[[], object]], object] | None = None


def synchronize() -> None:
    """As a GPU's would, it waits for every call on NCCL."""
    while _unawaited:
        for work in _unawaited.pop().open_works():
            if work.is_nccl:
                work.finish()
    stream.wait()


def wait_for_stream() -> None:
    """The host has waited for what is queued on its GPU, as it does to read a value there."""
    stream.wait()


def _overlap(some: Tensors, others: Tensors) -> bool:
    def ends(tensor: torch.Tensor) -> tuple[int, int]:
        return tensor.data_ptr(), tensor.data_ptr() + tensors.size_in_bytes(tensor)

    pairs = itertools.product(map(ends, some), map(ends, others))
    return any(a[0] < b[1] and b[0] < a[1] for a, b in pairs)


class _OfThread(threading.local):
    batch: tuple[int, list[Work]] | None = None


class Calls:
    """`backend` is as torch spells it: "gloo", "nccl" or "cpu:gloo,cuda:nccl".

    A group on Gloo has an `nccl` too, since the hub warns of what would go wrong there.
    """

    def __init__(
        self, carrier: Carrier, address: Message, backend: str, is_chosen: bool, nccl: Nccl
    ) -> None:
        self.carrier, self.nccl = carrier, nccl
        self._address = address
        self.has_nccl = "nccl" in backend
        self.has_gloo = "gloo" in backend
        self._gloo: Message = {"gloo": True} if is_chosen or self.has_nccl else nccl.marks
        self.timeout: float | None = None  # the seconds that a script has given its group
        self.made = self.collectives = 0
        self._open: list[Work] = []  # async, in order
        self._local = _OfThread()

    def open_works(self) -> list[Work]:
        self._open = [work for work in self._open if work.then or not work.calls[-1].is_done]
        return self._open

    @contextlib.contextmanager
    def batch(self) -> Iterator[list[Work]]:
        """The sends and receives within go together. The list gains their Works, under NCCL."""
        works: list[Work] = []
        self._local.batch = next(_batch_numbers), works
        try:
            yield works
        finally:
            self._local.batch = None

    def _place(self, call: Message, devices: list[int | None]) -> bool:
        """Adds whose rules hold, and on which GPU. True if they are NCCL's.

        On a group with both backends, a call with no tensors is Gloo's unless it says otherwise.
        """
        is_on_cpu = node.CPU in devices or not devices or not node.is_pretending
        if not self.has_nccl or (self.has_gloo and is_on_cpu and "nccl" not in call):
            call.update(self._gloo)
            return False
        self.nccl.place(call, devices)
        return True

    def _locate(self, call: Message, buffers: Tensors) -> bool:
        if not node.is_pretending:
            return self._place(call, [None] * len(buffers))
        devices = [node.device_in_call(tensor) for tensor in buffers]
        for described, device in zip(call["in"] + call["out"], devices, strict=True):
            if device is not None:
                described["device"] = device
        return self._place(call, devices)

    def _staged(
        self, call: Message, inputs: Tensors, outputs: Tensors
    ) -> tuple[Tensors, Tensors, list[staging.PutBack]]:
        given = {id(tensor): tensor for tensor in (*inputs, *outputs)}
        if all(map(staging.is_plain, given.values())):
            return inputs, outputs, []
        if any(tensor.layout is not torch.strided for tensor in given.values()):
            call["sparse"] = True
        staged = {key: staging.stage(tensor) for key, tensor in given.items()}
        then = [put_back for tensor in outputs if (put_back := staged[id(tensor)][1])]
        return [staged[id(t)][0] for t in inputs], [staged[id(t)][0] for t in outputs], then

    def _earlier(self, call: Message, inputs: Tensors, outputs: Tensors) -> list[Work]:
        """The open Works that are done once this call is."""
        if call["op"] in ("send", "recv"):
            return []
        if "nccl" not in call:
            return self.open_works() if call["op"] == "barrier" else []
        # They run on one stream, so a call may use what an earlier one gives, with no wait between.
        for work in self.open_works():
            pending = work.calls[-1]
            if _overlap(pending.outputs, [*inputs, *outputs]) or _overlap(pending.inputs, outputs):
                work.finish()
        return self.open_works()

    def _capture(
        self, call: Message, buffers: list[Tensors], options: Any, result: Tensors
    ) -> Work:
        """The call is made at each replay, and so is its wait."""
        with torch._C.DisableTorchFunction():
            kept = {id(tensor): tensor.data for side in buffers for tensor in side}
        inputs, outputs = ([kept[id(tensor)] for tensor in side] for side in buffers)
        batch = self._local.batch
        started: list[Work] = []

        def start() -> None:
            self._local.batch = batch and (batch[0], [])
            try:
                started[:] = [self.make(dict(call), inputs, outputs, options)]
            finally:
                self._local.batch = None

        def wait() -> None:
            if put_off:
                put_off(lambda: started[0].wait())

        assert put_off
        put_off(start)
        work = Work([], result, True, [wait])
        if batch:
            batch[1].append(work)
        return work

    def make(
        self, call: Message, inputs: Tensors, outputs: Tensors, options: Any, result: Tensors = ()
    ) -> Work:
        global made, exchanges
        if put_off and {*map(node.device_in_call, (*inputs, *outputs))} - {node.CPU}:
            return self._capture(call, [inputs, outputs], options, result or outputs)
        for listener in before:
            listener()
        exchanges += call["op"].startswith("all_to_all")
        made += call["op"] not in ("new_group", "split")
        self.made += 1
        is_pair = call["op"] in ("send", "recv")
        self.collectives += not is_pair
        result = result or outputs
        is_async = getattr(options, "asyncOp", True)
        batch = self._local.batch
        if batch and is_pair:
            call["batch"] = batch[0]
        with torch._C.DisableTorchFunction():
            buffers = [*inputs, *outputs]
            then: list[staging.PutBack] = []
            described = tensors.describe_plain(buffers)
            if described is None:
                inputs, outputs, then = self._staged(call, inputs, outputs)
                buffers = [*inputs, *outputs]
                if not all(tensor.is_cpu for tensor in buffers):
                    self.carrier.unmodelled("a tensor on a real GPU, or with no memory")
                described = [tensors.describe(tensor, False) for tensor in buffers]
            call["in"], call["out"] = described[: len(inputs)], described[len(inputs) :]
            call.update(self._address)
            if described and "reduce" in call["op"]:
                reduced.add(described[0]["dtype"])
            if self.timeout:
                call["timeout"] = self.timeout
            is_nccl = self._locate(call, buffers)
            earlier = self._earlier(call, inputs, outputs) if self._open else []
            pending: list[Pending] = [each.calls[-1] for each in earlier]
            pending.append(self.carrier.start(call, inputs, outputs, is_async))
        if is_pair and not is_nccl:
            return GlooPairWork(pending[0], result, then, self.carrier, call)
        queues = "queues" in call
        work = Work(
            pending, result, is_nccl, [*(w.finish for w in earlier if w.then), *then], queues
        )
        if is_async:
            if len(self._open) % 64 == 63:
                self.open_works()
            self._open.append(work if then else Work(pending[-1:], (), is_nccl, (), queues))
            if is_nccl:
                _unawaited.add(self)
        if batch:
            batch[1].append(work)
        return work


def joined(works: list[Work]) -> Work:
    """One Work for several."""
    return Work(
        [call for work in works for call in work.calls],
        [tensor for work in works for tensor in work.result()],
        any(work.is_nccl for work in works),
        [work.finish for work in works if work.then],
        any(work.only_queues for work in works),
    )
