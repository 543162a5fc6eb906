"""What stands in for the compiled functions under torch.cuda and torch.accelerator.

Torch's own Python runs on top of them, so a name works through whichever module it is reached.
"""

from __future__ import annotations

import contextlib
import itertools
import types
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ..base import node, patches
from ..c10d import calls
from . import generators, limits

_NAME = "pretended GPU"
_MEMORY = 80 << 30
# They never change, so that a run can be repeated.
_ALLOCATED, _RESERVED = 1 << 30, 2 << 30
_VERSION = "12.8"  # for a torch that was built without CUDA

# Those of an A100.
_PROPERTIES = {
    **dict.fromkeys(("name", "gcnArchName"), _NAME),
    **dict.fromkeys(("is_integrated", "is_multi_gpu_board", "pci_device_id", "pci_domain_id"), 0),
    "major": 8,
    "minor": 0,
    "total_memory": _MEMORY,
    "multi_processor_count": 108,
    "warp_size": 32,
    "max_threads_per_block": 1024,
    "max_threads_per_multi_processor": 2048,
    "regs_per_multiprocessor": 65536,
    "shared_memory_per_block": 48 << 10,
    "shared_memory_per_block_optin": 163 << 10,
    "shared_memory_per_multiprocessor": 164 << 10,
    "L2_cache_size": 40 << 20,
    "clock_rate": 1_410_000,
    "memory_clock_rate": 1_593_000,
    "memory_bus_width": 5120,
}
_SENSORS = {
    "utilization": 100,
    "memory_usage": 50,
    "device_memory_used": _RESERVED,
    "temperature": 50,
    "power_draw": 250_000,
    "clock_rate": 1410,
    "list_gpu_processes": f"{_NAME}\nno processes are running",
}
_NOTHING = """_cuda_emptyCache _cuda_ipc_collect _cuda_sleep _cuda_resetPeakMemoryStats
_cuda_resetAccumulatedMemoryStats _cuda_resetAccumulatedHostMemoryStats _host_emptyCache
_cuda_resetPeakHostMemoryStats _cuda_cudaCachingAllocator_set_allocator_settings
_cuda_record_memory_history _cuda_record_memory_history_legacy _cuda_clearCublasWorkspaces
_cuda_attach_out_of_memory_observer _accelerator_emptyCache _accelerator_emptyHostCache
_accelerator_resetAccumulatedStats _accelerator_resetPeakStats _accelerator_setAllocatorSettings"""
# The function that sets each, the one that reads it, and its value at first.
_SETTINGS = (
    ("_cuda_setMemoryFraction", "_cuda_getMemoryFraction", 1.0),
    ("_cuda_set_sync_debug_mode", "_cuda_get_sync_debug_mode", 0),
    ("_cuda_cudaCachingAllocator_enable", "_cuda_cudaCachingAllocator_is_enabled", True),
    ("_cuda_setMemoryMetadata", "_cuda_getMemoryMetadata", ""),
)


class Lacking(types.SimpleNamespace):
    """An attribute that it lacks is a gap of ours, which limits.py tells by this class's module."""


def _always(value: Any) -> Callable[..., Any]:
    return lambda *_, **__: value


def _count(real: Any) -> int:
    node.was_used = True
    node.on_count()
    limits.note_question()
    return len(node.visible())


def _is_available(real: Any) -> bool:
    limits.note_question()
    if torch._C._is_torch_function_mode_enabled() and not torch.cuda._nvml_based_avail():
        node.start_cuda()
    return bool(node.visible())


def _set_device(gpu: int) -> None:
    if gpu >= 0:
        node.set_current(node.checked(gpu))


def _exchange_device(gpu: int) -> int:
    before = node.current() if gpu >= 0 else -1
    _set_device(gpu)
    return before


def _properties(real: Any, device: Any = None) -> Any:
    limits.note_question()
    gpu = node.physical(node.checked(device))
    return Lacking(**_PROPERTIES, uuid=uuid.UUID(int=gpu + 1), pci_bus_id=gpu + 1)


def _memory_stats(gpu: int = 0) -> dict[str, Any]:
    def figures(amount: int) -> dict[str, int]:
        return {"current": amount, "peak": amount, "allocated": amount, "freed": 0}

    amounts = {
        **dict.fromkeys(("allocated_bytes", "active_bytes", "requested_bytes"), _ALLOCATED),
        **dict.fromkeys(("allocation", "segment", "active"), 1),
        **dict.fromkeys(("inactive_split", "inactive_split_bytes"), 0),
        "reserved_bytes": _RESERVED,
    }
    events = "num_alloc_retries num_ooms num_sync_all_streams num_device_alloc num_device_free"
    return {
        **{
            name: {"all": figures(size), "large_pool": figures(size), "small_pool": figures(0)}
            for name, size in amounts.items()
        },
        **{f"oversize_{name}": figures(0) for name in ("allocations", "segments")},
        **dict.fromkeys(events.split(), 0),
        "max_split_size": -1,
    }


def _setting(setter: str, getter: str, first: Any) -> dict[str, Any]:
    value = [first]
    return {setter: lambda new, *_: value.__setitem__(0, new), getter: lambda *_: value[0]}


_pools = itertools.count(1)


def new_pool() -> tuple[int, int]:
    return 0, next(_pools)


class MemPool:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.id, self.allocator = new_pool(), None

    def use_count(self) -> int:
        return 1

    def snapshot(self, *args: Any, **kwargs: Any) -> list[Any]:
        return []


@contextlib.contextmanager
def _use_pool(pool: MemPool, device: Any = None) -> Iterator[None]:
    yield


def _put_devices() -> None:
    exchange = ("_exchange_device", "_maybe_exchange_device")
    patches.put("torch.cuda", dict.fromkeys(exchange, _exchange_device))
    patches.wrap("torch.cuda.get_device_properties", _properties)
    patches.put_where_present("torch.cuda", {name: _always(x) for name, x in _SENSORS.items()})
    patches.wrap("torch.cuda.is_available", _is_available)
    patches.wrap("torch.cuda.device_count", _count)
    both = {
        ("_cuda_getDevice", "_accelerator_getDeviceIndex"): lambda: node.checked(None),
        ("_cuda_setDevice", "_accelerator_setDeviceIndex"): _set_device,
        ("_cuda_getDeviceCount", "_accelerator_deviceCount"): lambda: len(node.visible()),
        ("_cuda_exchangeDevice", "_accelerator_exchangeDevice"): _exchange_device,
        ("_cuda_maybeExchangeDevice", "_accelerator_maybeExchangeDevice"): _exchange_device,
        ("_cuda_synchronize", "_accelerator_synchronizeDevice"): lambda *_: calls.synchronize(),
        ("_get_accelerator", "_accelerator_getAccelerator"): lambda *_: torch.device("cuda"),
    }
    dtypes = {each for each in vars(torch).values() if isinstance(each, torch.dtype)}
    patches.put(
        "torch._C",
        {
            **{name: function for names, function in both.items() for name in names},
            "_cuda_init": node.start_cuda,
            "_cuda_getArchFlags": _always("sm_80 sm_90"),
            "_cuda_canDeviceAccessPeer": lambda one, other: one != other,
            "_cuda_hasPrimaryContext": lambda gpu: gpu == node.current(),
            "_accelerator_getDeviceCapability": _always({"supported_dtypes": dtypes}),
            "_accelerator_getDefaultGenerator": lambda gpu: generators.of(node.checked(gpu)),
        },
    )


def _put_memory() -> None:
    free = _always((_MEMORY - _RESERVED, _MEMORY))
    patches.put(
        "torch._C",
        {
            **dict.fromkeys(_NOTHING.split(), _always(None)),
            **{name: value for row in _SETTINGS for name, value in _setting(*row).items()},
            **dict.fromkeys(("_cuda_memoryStats", "_accelerator_getDeviceStats"), _memory_stats),
            "_cuda_hostMemoryStats": dict,
            "_cuda_memorySnapshot": lambda *_: {"segments": [], "device_traces": []},
            "_cuda_getAllocatorBackend": _always("native"),
            "_accelerator_getMemoryInfo": free,
            "_accelerator_isAllocatorInitialized": _always(True),
        },
    )
    succeeding = ("cudaProfilerStart", "cudaProfilerStop", "cudaHostRegister", "cudaHostUnregister")
    runtime = Lacking(
        **dict.fromkeys(succeeding, _always(0)), cudaMemGetInfo=free, cudaError=Lacking(success=0)
    )
    patches.put("torch.cuda", {"_cudart": runtime})
    patches.put_where_present("torch.cuda", {"MemPool": MemPool, "use_mem_pool": _use_pool})


def install() -> None:
    _put_devices()
    _put_memory()
    patches.put("torch.cuda", {"_is_in_bad_fork": _always(False), "_queued_calls": []})
    marks = "rangePushA rangePop rangeStartA rangeEnd markA deviceRangeStart deviceRangeEnd"
    patches.put("torch.cuda.nvtx", {"_nvtx": Lacking(**dict.fromkeys(marks.split(), _always(0)))})
    patches.put("torch.version", {"cuda": torch.version.cuda or _VERSION})
    patches.put("torch.backends.cuda", {"is_built": _always(True)})
    # A recurrent layer would otherwise hand its weights to cuDNN.
    patches.put("torch.backends.cudnn.m", {"is_acceptable": _always(False)})
