"""The pretended node: its GPUs, and which of them a tensor is on.

A device is `CPU`, a GPU's number, or None where it is not known, as for a tensor that torch's C++
made. It is kept on the tensor's storage, so views share it.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

CPU = -1
DEVICE = "_rankcheck_device"  # the name of the note on a storage

is_pretending = False
was_used = False  # whether anything has depended on this rank's GPU, or on their number
hides_real_gpus = False
on_count: Callable[[], None] = lambda: None  # noqa: E731
count = 1
own = 0
has_chosen = False  # its current GPU
# The package and the function that have asked about a device, if no tensor has been made since.
last_question: tuple[str, CodeType] | None = None

# Frames that only pass a call on, and the parts of torch that refuse to run without a GPU.
_OURS = __name__.removesuffix("base.node")
_PASSING_ON = (
    *("torch.overrides", "torch.nn.modules.module", "typing_extensions"),
    *(f"{_OURS}gpus.", f"{_OURS}base.node", f"{_OURS}base.patches"),
)
_SEES_GPUS = ("torch.nn.modules.batchnorm", "torch.distributed.run")

_thread = threading.local()
_masks: dict[int, int] = {}
_notes: dict[int, tuple[StorageWeakRef, dict[str, Any]]] = {}


class DeviceError(RuntimeError):
    """What a real GPU would raise too."""


def is_torch_asking() -> bool:
    """Whether the call in hand comes from torch's own modules. No other code looks at a caller."""
    global last_question
    frame: FrameType | None = sys._getframe(1)
    while frame:
        module = frame.f_globals.get("__name__", "")
        if not module.startswith(_PASSING_ON) and frame.f_code.co_name != "__torch_function__":
            last_question = module.partition(".")[0], frame.f_code
            return bool(module.partition(".")[0] == "torch" and module not in _SEES_GPUS)
        frame = frame.f_back
    return False


def has_real_gpu() -> bool:
    """Torch's own answer would start CUDA, which does not survive a fork."""
    is_hidden = hides_real_gpus or os.environ.get("CUDA_VISIBLE_DEVICES") == ""
    return torch.backends.cuda.is_built() and os.path.exists("/dev/nvidiactl") and not is_hidden


def settle(rank: int, world: int) -> None:
    global own, count
    own, count = rank, world
    set_current(rank)


def named_gpus() -> list[int]:
    words = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return [int(word) for word in words if word.strip().isdecimal()]


def visible() -> list[int]:
    """The node's GPUs, as far as the subject has not hidden them from itself."""
    named = named_gpus()
    return [gpu for gpu in named if gpu < count] if named else list(range(count))


def physical(gpu: int) -> int:
    return dict(enumerate(visible())).get(gpu, gpu)


def current() -> int:
    global was_used
    was_used = True
    return getattr(_thread, "current", own)


def set_current(gpu: int) -> None:
    _thread.current = gpu


def checked(device: Any) -> int:
    """The GPU that a number, a name or a device stands for, which this node must have."""
    index = device if device is None or isinstance(device, int) else torch.device(device).index
    now = current()
    if index is not None and index != now and not 0 <= index < len(visible()):
        gpus = "one GPU" if len(visible()) == 1 else f"{len(visible())} GPUs"
        raise DeviceError(f"invalid device ordinal: there is no cuda:{index} on a node with {gpus}")
    return now if index is None else index


@functools.cache
def masked(gpu: int) -> torch.device:
    """What torch's modules see of a GPU: the CPU, as an object that we know when it comes back."""
    device = torch.device("cpu")
    _masks[id(device)] = gpu
    return device


def is_elsewhere(device: Any) -> bool:
    """Whether it is neither the CPU nor a GPU, as "meta" is."""
    return not isinstance(device, int) and torch.device(device).type not in ("cpu", "cuda")


def meant_by(device: Any) -> int | None:
    if isinstance(device, int) or torch.device(device).type == "cuda":
        return checked(device)
    if id(device) in _masks:
        return _masks[id(device)]
    # Torch's modules say "cpu" for a GPU too.
    return torch.device(device).index if is_torch_asking() else CPU


def _notes_by_address(storage: Any) -> dict[str, Any]:
    """A weak reference keeps a storage's address from being used again, but not its memory."""
    if storage._cdata not in _notes:
        if len(_notes) % 4096 == 4095:
            for address in [each for each, (weak, _) in _notes.items() if weak.expired()]:
                del _notes[address]
        _notes[storage._cdata] = StorageWeakRef(storage), {}
    return _notes[storage._cdata][1]


# Torch 2.0 makes a new Python object for a storage each time, and so forgets its attributes.
_probe = torch.empty(0)
notes_on: Callable[[Any], dict[str, Any]] = (
    vars if _probe.untyped_storage() is _probe.untyped_storage() else _notes_by_address
)


def device_of(tensor: torch.Tensor) -> int | None:
    try:
        return notes_on(tensor.untyped_storage()).get(DEVICE)
    except RuntimeError:  # It has no storage.
        return None


def put(tensor: torch.Tensor, device: int | None) -> None:
    with contextlib.suppress(RuntimeError):
        notes_on(tensor.untyped_storage())[DEVICE] = device


@contextlib.contextmanager
def assuming(device: int | None) -> Iterator[None]:
    """Within, the tensors that torch's C++ makes for its calls are known to be on this device."""
    _thread.assumed = device
    try:
        yield
    finally:
        _thread.assumed = None


def device_in_call(tensor: torch.Tensor) -> int | None:
    device = device_of(tensor)
    return getattr(_thread, "assumed", None) if device is None else device
