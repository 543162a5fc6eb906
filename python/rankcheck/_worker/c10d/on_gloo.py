"""Carries calls that were meant for NCCL over real Gloo, each as a call that Gloo has.

Gloo cannot show what NCCL would refuse. It does show the values, and calls that do not meet.
"""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import Callable
from typing import Any, NoReturn

import torch
import torch.distributed as dist

from ..base import tensors
from ..base.channel import Message
from .work import Tensors

Result = Callable[[], torch.Tensor]


def _bytes(buffers: Tensors) -> torch.Tensor:
    data = b"".join(map(tensors.read, buffers))
    return tensors.make(data, torch.uint8, [len(data)])


def _pieces(buffers: Tensors, splits: list[int] | None, size: int) -> list[int]:
    """The bytes for each rank, in a list of buffers or in one that is split."""
    if splits is None:
        return [tensors.size_in_bytes(each) for each in buffers]
    whole = tensors.size_in_bytes(buffers[0])
    return [whole // max(1, sum(splits)) * each for each in splits] or [whole // size] * size


class _Started:
    def __init__(self, work: Any, result: Result | None, inputs: Tensors, outputs: Tensors) -> None:
        self._work, self._result = work, result
        self.inputs, self.outputs = inputs, outputs
        self.is_done = False
        self.source = -1
        self._lock = threading.Lock()
        self._is_watched = False

    def wait(self) -> None:
        with self._lock, torch._C.DisableTorchFunction():
            if self.is_done:
                return
            if self._work is not None:
                self._work.wait()
            data = tensors.read(self._result()) if self._result else b""
            for tensor in self.outputs if self._result else ():
                size = tensors.size_in_bytes(tensor)
                tensors.write(tensor, data[:size].ljust(size, b"\xff"))
                data = data[size:]
            self.is_done = True

    def when_done(self, callback: Callable[[], None]) -> None:
        def follow() -> None:
            with contextlib.suppress(RuntimeError):  # The callback meets it again.
                self.wait()
            callback()

        threading.Thread(target=follow, daemon=True).start()

    def poll(self) -> bool:
        if not self._is_watched:
            self._is_watched = True
            self.when_done(lambda: None)
        return self.is_done

    def drop(self) -> None:
        pass


class OnGloo:
    def __init__(self, gloo: Any) -> None:
        self._gloo = gloo
        self._rank, self._size = gloo.rank(), gloo.size()
        self._to_self: collections.deque[torch.Tensor] = collections.deque()
        self._unfinished: list[_Started] = []  # Gloo forgets a send whose Work is gone.

    def give_way(self) -> None:
        pass

    def unmodelled(self, what: str) -> NoReturn:
        raise RuntimeError(f"NCCL does not take {what}")

    def start(self, call: Message, inputs: Tensors, outputs: Tensors, is_async: bool) -> _Started:
        is_empty = (inputs or outputs) and not any(each.numel() for each in (*inputs, *outputs))
        if call["op"] == "new_group" or (is_empty and not call["op"].startswith("all_to_all")):
            work, result = None, None
        elif "reduce" in call:
            work, result = self._reduce(call, inputs)
        elif call["op"] in ("barrier", "monitored_barrier", "split"):
            work, result = self._gloo.barrier(), None
        elif call["op"] in ("send", "recv", "broadcast"):
            work, result = self._pass_on(call, _bytes(inputs or outputs))
        else:
            work, result = self._exchange(call, inputs, outputs)
        started = _Started(work, result, inputs, outputs)
        self._unfinished = [each for each in self._unfinished if not each.is_done] + [started]
        return started

    def _pass_on(self, call: Message, data: torch.Tensor) -> tuple[Any, Result | None]:
        if call["op"] == "broadcast":
            return self._gloo.broadcast(data, call["root"]), lambda: data
        if call["root"] != self._rank:
            tag = 0 if "nccl" in call else call["tag"]
            return getattr(self._gloo, call["op"])([data], call["root"], tag), lambda: data
        if call["op"] == "send":
            self._to_self.append(data)
        return None, self._to_self.popleft if call["op"] == "recv" else None

    def _reduce(self, call: Message, inputs: Tensors) -> tuple[Any, Result | None]:
        op, dtype = call["reduce"], inputs[0].dtype
        total = torch.cat([each.detach().flatten() for each in inputs])
        if dtype is torch.bool:
            total, op = total.to(torch.uint8), "max" if op == "sum" else op
        elif dtype.is_floating_point:
            total = total.float() if total.element_size() == 1 else total
            if op in ("avg", "premul_sum"):
                total *= torch.tensor(call.get("factor", 1 / self._size), dtype=total.dtype)
        summed = op in ("avg", "premul_sum")
        work = self._gloo.allreduce(
            [total], getattr(dist.ReduceOp, "SUM" if summed else op.upper())
        )
        sizes = [each.numel() for each in inputs]

        def result() -> torch.Tensor:
            own = total
            if op == "avg" and not dtype.is_floating_point:
                own = total.div(self._size, rounding_mode="trunc")
            if call["op"] == "reduce_scatter":
                own = own.split(sizes)[self._rank]
            elif call["op"] == "reduce_scatter_tensor":
                own = own.view(self._size, -1)[self._rank]
            return own.to(dtype)

        return work, None if call["op"] == "reduce" and call["root"] != self._rank else result

    def _exchange(self, call: Message, inputs: Tensors, outputs: Tensors) -> tuple[Any, Result]:
        """Whatever only moves data is an all-to-all of bytes, with uneven splits."""
        op, size = call["op"], self._size
        leaving = _pieces(inputs, call.get("in_splits"), size)
        arriving = _pieces(outputs, call.get("out_splits"), size)
        if op.startswith("all_gather"):
            inputs, leaving = [inputs[0]] * size, leaving * size
            arriving = arriving if len(set(arriving)) > 1 else leaving
        elif op in ("gather", "scatter"):
            (own,) = leaving if op == "gather" else arriving
            with_root = [own * (rank == call["root"]) for rank in range(size)]
            with_all = (arriving if op == "gather" else leaving) or [0] * size
            leaving, arriving = (with_root, with_all) if op == "gather" else (with_all, with_root)
        data = torch.empty(sum(arriving), dtype=torch.uint8, device="cpu")
        return self._gloo.alltoall_base(data, _bytes(inputs), arriving, leaving), lambda: data
