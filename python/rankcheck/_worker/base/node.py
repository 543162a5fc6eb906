"""The pretended node: its GPUs, and which of them a tensor is on.

A tensor is really on the CPU. Its pretended device, `CPU` or a GPU's number, is a note on its
storage, so views share it. One that torch's C++ has made has no note yet, and is on the device of
the call that is running. These functions see a tensor as it is only outside the pretence's mode.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

CPU = -1
DEVICE = "_rankcheck_device"  # the name of the note on a storage
VISIBLE = "CUDA_VISIBLE_DEVICES"

is_pretending = False
was_used = False  # whether anything has depended on this rank's GPU, or on their number
hides_real_gpus = False
on_count: Callable[[], None] = lambda: None  # noqa: E731
count = 1
own = 0

_NO_GPU = "-1,"
_visible: list[int] | None = None  # once CUDA has started
_notes: dict[int, tuple[StorageWeakRef, dict[str, Any]]] = {}


class _Thread(threading.local):
    current = 0  # its GPU
    in_call: int | None = None  # the device of the innermost of torch's calls that is running
    moving_to: int | None = None  # while a subclass moves itself, which C++ tells to go to the CPU


thread = _Thread()


class DeviceError(RuntimeError):
    """A use of the wrong GPU, for which a real one would raise too."""


def has_real_gpu() -> bool:
    """Torch's own answer would start CUDA, which does not survive a fork."""
    is_hidden = hides_real_gpus or os.environ.get(VISIBLE) == ""
    return torch.backends.cuda.is_built() and os.path.exists("/dev/nvidiactl") and not is_hidden


def hide_real_gpus() -> None:
    """From compiled code, which reads the process's own variables, and not `os.environ`.

    A child inherits those too, so the GPUs that were named stay there, behind a word that is none.
    """
    if named := os.environ.get(VISIBLE, "").removeprefix(_NO_GPU):
        os.environ[VISIBLE] = named
    else:
        os.environ[VISIBLE] = ""
        if is_pretending:
            del os.environ[VISIBLE]
    os.putenv(VISIBLE, named and _NO_GPU + named)


def settle(rank: int, world: int) -> None:
    global own, count, _visible
    own, count, _visible = rank, world, None
    set_current(rank)


def named_gpus() -> list[int]:
    """CUDA ignores all from the first word that is no GPU's number."""
    words = map(str.strip, os.environ.get(VISIBLE, "").split(","))
    return [*map(int, itertools.takewhile(str.isdecimal, words))]


def visible() -> list[int]:
    """The node's GPUs, as far as the subject has not hidden them from itself."""
    if _visible is not None:
        return _visible
    if VISIBLE not in os.environ:
        return list(range(count))
    return [*itertools.takewhile(lambda gpu: gpu < count, named_gpus())]


def start_cuda() -> None:
    """It reads which GPUs are visible once, as it starts."""
    global _visible
    _visible = visible()


def physical(gpu: int) -> int:
    return dict(enumerate(visible())).get(gpu, gpu)


def current() -> int:
    global was_used
    was_used = True
    return thread.current


def set_current(gpu: int) -> None:
    thread.current = gpu


@contextlib.contextmanager
def on(gpu: int, in_call: int | None) -> Iterator[None]:
    """For what a real GPU would run later, or on another thread."""
    before = thread.current, thread.in_call
    thread.current, thread.in_call = gpu, in_call
    try:
        yield
    finally:
        thread.current, thread.in_call = before


def checked(device: Any, by_torch: bool = True) -> int:
    """The GPU that a number, a name or a device stands for, which this node must have.

    When NCCL is the first to use it, `torch.cuda.is_initialized()` stays false.
    """
    index = device if device is None or isinstance(device, int) else torch.device(device).index
    now = current()
    index = now if index is None else index
    if _visible is None or not torch.cuda._initialized:
        start_cuda()
        if by_torch:
            torch.cuda.init()
    if not 0 <= index < len(visible()):
        gpus = "one GPU" if len(visible()) == 1 else f"{len(visible())} GPUs"
        raise DeviceError(f"invalid device ordinal: there is no cuda:{index} on a node with {gpus}")
    return index


def meant_by(device: Any) -> int | None:
    """None if it is neither the CPU nor a GPU, as "meta" is."""
    sort = "cuda" if isinstance(device, int) else torch.device(device).type
    if sort == "cpu":
        is_passed_on = thread.moving_to is not None and isinstance(device, torch.device)
        return thread.moving_to if is_passed_on else CPU
    return checked(device) if sort == "cuda" else None


def name_of(device: int) -> str:
    return "cpu" if device == CPU else f"cuda:{device}"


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


def parts_of(tensor: torch.Tensor) -> list[torch.Tensor]:
    """The tensors that hold its values: itself, unless it is sparse or wraps others."""
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        inner = [torch._C._functorch.get_unwrapped(tensor)]
    elif hasattr(type(tensor), "__tensor_flatten__"):
        named = (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])  # type: ignore[attr-defined]
        inner = [each for each in named if isinstance(each, torch.Tensor)]
    elif tensor.layout is not torch.strided and not tensor.is_mkldnn:
        inner = [tensor._values() if tensor.is_sparse else tensor.detach().values()]
    else:
        return [tensor]
    return [part for each in inner for part in parts_of(each)] or [tensor]


def notes_of(tensor: torch.Tensor) -> dict[str, Any]:
    with torch._C.DisableTorchFunction():
        try:
            return notes_on(parts_of(tensor)[0].untyped_storage())
        except RuntimeError:  # It has no storage.
            return {}


def device_of(tensor: torch.Tensor) -> int | None:
    return notes_of(tensor).get(DEVICE)


def device_in_call(tensor: torch.Tensor) -> int | None:
    device = device_of(tensor)
    return thread.in_call if device is None else device
