"""What stands in for torch.cuda and torch.accelerator."""

from __future__ import annotations

import abc
import collections
import contextlib
import functools
import time
import types
from collections.abc import Callable
from typing import Any

import torch

from ..base import node, patches
from ..c10d import calls
from . import generators

_MEMORY = 80 << 30
_CAPABILITY = (8, 0)
_NAME = "pretended GPU"


class Event:
    """The CPU does everything at once, so all is done by the time that anyone asks."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._time = 0.0

    def record(self, stream: Any = None) -> None:
        self._time = time.perf_counter()

    def wait(self, stream: Any = None) -> None:
        pass

    synchronize = wait

    def query(self) -> bool:
        return True

    def elapsed_time(self, end_event: Event) -> float:
        return 1000 * (end_event._time - self._time)


class Stream(contextlib.nullcontext[Any]):
    def __init__(self, device: Any = None, priority: int = 0, **_: Any) -> None:
        super().__init__(self)
        self.device = torch.device("cuda", node.checked(device))
        self.priority = priority

    def wait_stream(self, stream: Any = None) -> None:
        pass

    wait_event = synchronize = wait_stream

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    def query(self) -> bool:
        return True

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -1


@functools.cache
def _stream_of(gpu: int) -> Stream:
    return Stream(gpu)


def _is_no_gpu(device: Any) -> bool:
    return device is None or (device < 0 if isinstance(device, int) else "cuda" not in str(device))


class _OnDevice:
    def __init__(self, device: Any) -> None:
        self.idx = None if _is_no_gpu(device) else node.checked(device)

    def __enter__(self) -> None:
        self._before = node.current()
        node.set_current(self._before if self.idx is None else self.idx)

    def __exit__(self, *_: object) -> None:
        node.set_current(self._before)


def _set_device(device: Any) -> None:
    if not _is_no_gpu(device):
        node.set_current(node.checked(device))
        node.has_chosen = True


def _count() -> int:
    node.was_used = True
    node.on_count()
    return len(node.visible())


def _properties(device: Any = None) -> Any:
    node.checked(device)
    major, minor = _CAPABILITY
    sizes = {"total_memory": _MEMORY, "multi_processor_count": 108, "warp_size": 32}
    return types.SimpleNamespace(name=_NAME, major=major, minor=minor, gcnArchName=_NAME, **sizes)


def _always(value: Any) -> Callable[..., Any]:
    return lambda *_, **__: value


def _unless_torch_asks(answer: Callable[[], Any], to_torch: Any) -> Callable[..., Any]:
    return lambda *_, **__: to_torch if node.is_torch_asking() else answer()


_NOTHING = (
    "init empty_cache ipc_collect set_stream reset_peak_memory_stats reset_max_memory_allocated "
    "reset_max_memory_cached reset_accumulated_memory_stats set_per_process_memory_fraction"
)
_NO_BYTES = "memory_allocated max_memory_allocated memory_reserved max_memory_reserved"
_SHARED: dict[str, Any] = {
    **dict.fromkeys(_NOTHING.split(), _always(None)),
    **dict.fromkeys(_NO_BYTES.split(), _always(0)),
    "is_available": _unless_torch_asks(_always(True), False),
    "device_count": _unless_torch_asks(_count, 0),
    "synchronize": lambda device=None: calls.synchronize(),
    "current_stream": lambda device=None: _stream_of(node.checked(device)),
    "memory_stats": lambda device=None: collections.defaultdict(int),
}
_CUDA: dict[str, Any] = {
    **_SHARED,
    "is_initialized": _unless_torch_asks(_always(True), False),
    "current_device": node.current,
    "set_device": _set_device,
    "device": _OnDevice,
    "device_of": lambda tensor: _OnDevice(tensor.device),
    "Event": Event,
    "Stream": Stream,
    "stream": lambda stream: contextlib.nullcontext(),
    "default_stream": _SHARED["current_stream"],
    "is_current_stream_capturing": _always(False),
    "get_device_properties": _properties,
    "get_device_name": lambda device=None: _properties(device).name,
    "get_device_capability": _always(_CAPABILITY),
    "is_bf16_supported": _always(True),
    "is_tf32_supported": _always(True),
    "can_device_access_peer": _always(True),
    "mem_get_info": _always((_MEMORY, _MEMORY)),
    "memory_summary": _always(""),
    "manual_seed": generators.manual_seed,
    "manual_seed_all": generators.manual_seed,
    "initial_seed": generators.initial_seed,
    "seed": lambda: generators.manual_seed(generators.gpu.seed()),
    "seed_all": lambda: generators.manual_seed(generators.gpu.seed()),
    "get_rng_state": lambda device=None: generators.gpu.get_state(),
    "get_rng_state_all": lambda: [generators.gpu.get_state()] * node.count,
    "set_rng_state": lambda new_state, device=None: generators.gpu.set_state(new_state),
    "set_rng_state_all": lambda states: generators.gpu.set_state(list(states)[node.current()]),
}
_ACCELERATOR: dict[str, Any] = {
    **_SHARED,
    "current_accelerator": _unless_torch_asks(lambda: torch.device("cuda"), None),
    **dict.fromkeys(("current_device_index", "current_device_idx"), node.current),
    **dict.fromkeys(("set_device_index", "set_device_idx"), _set_device),
    "device_index": _OnDevice,
}


def install() -> None:
    # An older torch insists that streams and events have its abstract bases.
    for ours in Event, Stream:
        for base in getattr(torch.cuda, ours.__name__).__bases__:
            if isinstance(base, abc.ABCMeta):
                base.register(ours)
    patches.put("torch.cuda", _CUDA)
    patches.put("torch.accelerator", _ACCELERATOR)
    marks = ("range_push", "range_pop", "range_start", "range_end", "mark")
    patches.put("torch.cuda.nvtx", dict.fromkeys(marks, _always(0)))
    patches.put("torch.cuda.profiler", dict.fromkeys(("start", "stop"), _always(None)))
    patches.put("torch.distributed", {"is_nccl_available": _SHARED["is_available"]})
    patches.put("torch.Tensor", {"record_stream": _always(None)})
    generators.install()
