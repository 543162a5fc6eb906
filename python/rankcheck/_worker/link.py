"""A simulated rank's line to the hub."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

import torch

from . import tensors, where
from .channel import Channel, Message

Tensors = Sequence[torch.Tensor]


class Abandoned(BaseException):
    """Unwinds a rank whose run is over. It is no Exception, so that subjects let it pass."""


class Link:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.calls_made = 0
        self.begin(trace=False, poison=True)

    def begin(self, trace: bool, poison: bool) -> None:
        self._trace = trace
        self._poison = poison
        self._abandoned = False
        self._unsent: list[Message] = []
        self._open: dict[int, tuple[Message, Tensors, Tensors, list[bytes]]] = {}
        self._arrived: dict[int, Message] = {}
        self._findings: Message = {}
        self.sources: dict[int, int] = {}
        # Torch's C++ holds only its own half of a Python object.
        self.kept_alive: list[object] = []

    def finish(self, ending: Message) -> Message:
        """Completes the message that ends a task."""
        if self._abandoned:
            ending = {"type": "abandoned"}
        if self._unsent:
            ending["calls"] = self._unsent
        ending.update(self._findings)
        return ending

    def unmodelled(self, what: str) -> NoReturn:
        self._findings["unmodelled"] = what
        self._abandoned = True
        raise Abandoned

    def post(self, call: Message, inputs: Tensors, outputs: Tensors, is_async: bool) -> int:
        """Notes a call, which goes to the hub with the next message."""
        if self._abandoned:
            raise Abandoned
        for tensor in (*inputs, *outputs):
            is_plain = type(tensor) is torch.Tensor or type(tensor) is torch.nn.Parameter
            if not (is_plain and tensor.is_cpu and tensor.layout is torch.strided):
                self.unmodelled("a tensor that is sparse, of a subclass or not on the CPU")
        call["in"] = [tensors.describe(tensor) for tensor in inputs]
        call["out"] = [tensors.describe(tensor, False) for tensor in outputs]
        if is_async and self._poison:
            for tensor in outputs:
                # All ones is NaN or -1.
                poison = b"\x01" if tensor.dtype is torch.bool else b"\xff"
                tensors.write(tensor, poison * tensors.size_in_bytes(tensor))
            if self._trace:
                self._findings["poisoned"] = True
        if self._trace:
            call["where"] = where.here()
        number = call["id"] = self.calls_made
        self.calls_made += 1
        snapshots = [tensors.read(tensor) for tensor in inputs] if is_async else []
        self._open[number] = (call, inputs, outputs, snapshots)
        self._unsent.append(call)
        return number

    def _exchange(self, number: int, how: str) -> None:
        self._channel.send({"type": "wait", "id": number, "how": how, "calls": self._unsent})
        self._unsent = []
        reply = self._channel.receive()
        if reply["type"] == "abandon":
            self._abandoned = True
            self._findings["where"] = where.here()
            raise Abandoned
        for result in reply["results"]:
            if "bytes" in result:
                result["bytes"] = self._channel.part(result)
            self._arrived[result["id"]] = result

    def wait(self, number: int, how: str) -> bool:
        """Fills the call's outputs. `how` is "wait", "future" or "poll"; a poll may say no."""
        if self._abandoned:
            raise Abandoned
        if number not in self._open:
            return True
        if number not in self._arrived:
            self._exchange(number, how)
        result = self._arrived.pop(number, None)
        if result is None:
            return False
        call, inputs, outputs, snapshots = self._open.pop(number)
        if "error" in result:
            raise RuntimeError(result["error"])
        if snapshots and snapshots != [tensors.read(tensor) for tensor in inputs]:
            self._findings["race"] = call["op"]
        if "source" in result:
            self.sources[number] = result["source"]
        data, start = result.get("bytes"), 0
        for tensor in outputs if data else ():
            stop = start + tensors.size_in_bytes(tensor)
            tensors.write(tensor, result["bytes"][start:stop])
            start = stop
        return True

    def open_collectives(self, group: str) -> list[int]:
        """The collectives on this group that have not been waited for, in order."""
        return [
            number
            for number, (call, *_) in self._open.items()
            if call["group"] == group and call["op"] not in ("send", "recv")
        ]
