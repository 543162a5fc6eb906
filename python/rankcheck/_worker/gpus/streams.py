"""Streams and events. The CPU does everything at once, so all is done when anyone asks."""

from __future__ import annotations

import abc
import itertools
import threading
import time
from typing import Any

import torch

from ..base import node, patches
from ..c10d import calls

_CUDA = 1  # as torch numbers the sorts of device
_numbers = itertools.count(1)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.current: dict[int, int] = {}  # for each GPU, unless it is the default stream


_thread = _Thread()


class Event:
    cuda_event = event_id = 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.device: torch.device | None = None
        self._time = 0.0

    def record(self, stream: Stream | None = None) -> None:
        self.device, self._time = (stream or current()).device, time.perf_counter()
        self.cuda_event = self.event_id = id(self)

    def wait(self, stream: Stream | None = None) -> None:
        pass

    def synchronize(self) -> None:
        calls.wait_for_stream()

    def query(self) -> bool:
        calls.wait_for_stream()
        return True

    def elapsed_time(self, end_event: Event) -> float:
        return 1000 * (end_event._time - self._time)


class Stream:
    device_type = _CUDA

    def __init__(self, device: Any = None, priority: int = 0, **given: Any) -> None:
        is_cpus = isinstance(device, str | torch.device) and torch.device(device).type == "cpu"
        self.device_index = -1 if is_cpus else node.checked(given.get("device_index", device))
        self.device = torch.device(node.name_of(self.device_index))
        self.stream_id = given["stream_id"] if "stream_id" in given else next(_numbers)
        self.cuda_stream = self.native_handle = self._as_parameter_ = self.stream_id
        self.priority = priority
        self._before: list[Stream] = []

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and hash(self) == hash(other)

    def __hash__(self) -> int:
        return hash((self.stream_id, self.device_index))

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"

    def __enter__(self) -> Stream:
        self._before.append(current())
        select(self)
        return self

    def __exit__(self, *_: object) -> None:
        select(self._before.pop())

    def wait_stream(self, stream: Stream) -> None:
        pass

    def wait_event(self, event: Event) -> None:
        pass

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def synchronize(self) -> None:
        calls.wait_for_stream()

    def query(self) -> bool:
        calls.wait_for_stream()
        return True

    def is_capturing(self) -> bool:
        return torch.cuda.is_current_stream_capturing()

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -3


class ExternalStream(Stream):
    def __init__(self, stream_ptr: int, device: Any = None, **_: Any) -> None:
        super().__init__(device, stream_id=stream_ptr)


def current(device: Any = None) -> Stream:
    gpu = node.checked(device)
    return Stream(gpu, stream_id=_thread.current.get(gpu, 0))


def select(stream: Stream | None) -> None:
    """Its GPU becomes the current one too."""
    if stream is not None and stream.device_index != node.CPU:
        _thread.current[stream.device_index] = stream.stream_id
        node.set_current(stream.device_index)


def install() -> None:
    # An older torch insists that streams and events have its abstract bases.
    for ours in Event, Stream:
        for base in getattr(torch.cuda, ours.__name__).__bases__:
            if isinstance(base, abc.ABCMeta):
                base.register(ours)
    classes = {"Event": Event, "Stream": Stream}
    patches.put_where_present("torch", classes)
    patches.put("torch.cuda", {**classes, "ExternalStream": ExternalStream})
    patches.put(
        "torch._C",
        {
            "_cuda_getCurrentStream": lambda gpu: (current(gpu).stream_id, gpu, _CUDA),
            "_cuda_getDefaultStream": lambda gpu: (0, gpu, _CUDA),
            "_cuda_getCurrentRawStream": lambda gpu: current(gpu).stream_id,
            "_cuda_getStreamFromExternal": lambda address, gpu: (address, gpu, _CUDA),
            "_cuda_setStream": lambda **given: select(Stream(**given)),
            "_accelerator_getStream": current,
            "_accelerator_setStream": select,
        },
    )
