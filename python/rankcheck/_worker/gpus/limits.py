"""What cannot be pretended, and the stand-ins that were used for what can.

An error that only says that there is no real GPU is told from a fault of the subject's by where it
arose and by what was going on then, and never by its words.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn

import torch
from torch.utils._pytree import tree_map

from ..base import node, where
from ..base.channel import Message
from .operators import tensors_in

_NEED_HARDWARE = ("torch.cuda", "torch.accelerator", "torch.utils.cpp_extension")
_TOOLS = ("nvcc", "nvidia-smi", "ptxas")
_GPUS = __name__.rpartition(".")[0]
_OURS = _GPUS.rpartition(".")[0]
_FROM_COMPILED = (RuntimeError, NotImplementedError)
_HALVES = (torch.float16, torch.bfloat16)

_news: dict[tuple[str, str], Message] = {}
_listeners: list[Callable[[Message], None]] = []
# The package that has asked about the GPUs, if it has called nothing of torch's since.
asker: str | None = None


def _tell(key: str, text: str) -> None:
    if (key, text) not in _news:
        _news[key, text] = {"type": "pretence", key: text}
        for listener in _listeners:
            listener(_news[key, text])


def tell_of_news(listener: Callable[[Message], None]) -> None:
    """Of the stand-ins and the obstacles that this process has met, and that it will meet."""
    _listeners[:] = [listener]
    for message in _news.values():
        listener(message)


def note_stand_in(name: str) -> None:
    _tell("stand_in", name)


def note_obstacle(what: str) -> None:
    """The run goes on, to find more, and then says nothing about the subject."""
    _tell("obstacle", f"{what}, at {line}" if (line := where.here()) else what)


def noted(error: Exception) -> Exception:
    """For an error that follows from an obstacle, and so is not named as one of its own."""
    error.is_noted = True  # type: ignore[attr-defined]
    return error


def stop_at(what: str, *args: Any, **kwargs: Any) -> NoReturn:
    """For an obstacle that a run cannot get past."""
    note_obstacle(what)
    raise noted(NotImplementedError(f"rankcheck has no stand-in for {what}"))


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def caller() -> str:
    """The module that has called into the worker, or into torch's modules for devices."""
    modules = (_module(frame) for frame, _ in traceback.walk_stack(sys._getframe(1)))
    passing_on = (_OURS, "torch.cuda", "torch.accelerator", "typing_extensions")
    return next((each for each in modules if not each.startswith(passing_on)), "")


def note_question() -> None:
    global asker
    asker = caller().partition(".")[0]


def _lacks_kernel(func: Any, error: RuntimeError) -> bool:
    namespace = str(getattr(func, "__module__", "")).partition("torch._ops.")[2]
    is_torchs = not namespace or namespace in ("aten", "prims") or "c10d" in namespace
    # Another library's compiled kernel has only this error to say that it wants a GPU.
    is_compiled = _module(where.origin(error)[0]) == "torch._ops"
    return isinstance(error, NotImplementedError) or (is_compiled and not is_torchs)


def _converted(values: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    return tree_map(lambda each: change(each) if torch.is_tensor(each) else each, values)


def shapes_only(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Its results, filled with zeros. It reads no values, and raises if it would have to."""
    given: dict[int, torch.Tensor] = {}

    def like(tensor: torch.Tensor, device: str) -> torch.Tensor:
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)

    def to_meta(tensor: torch.Tensor) -> torch.Tensor:
        given[id(meta := like(tensor, "meta"))] = tensor
        return meta

    def from_meta(meta: torch.Tensor) -> torch.Tensor:
        if (tensor := given.get(id(meta))) is not None:
            return tensor if tensor.shape == meta.shape else tensor.resize_(meta.shape)
        (tensor := like(meta, "cpu")).untyped_storage().fill_(0)  # type: ignore[attr-defined]
        return tensor

    args, kwargs = _converted((args, kwargs), to_meta)
    if kwargs.get("device") is not None:
        kwargs["device"] = torch.device("meta")
    return _converted(func(*args, **kwargs), from_meta)


def do_without(func: Any, args: Any, kwargs: dict[str, Any], error: RuntimeError) -> Any:
    """For a call on a GPU that has raised this. It raises it again if a GPU would too."""
    frame, instruction = where.origin(error)
    if instruction == "RAISE_VARARGS" or not _module(frame).startswith((_GPUS, "torch._ops")):
        raise error
    if any(each.is_meta for each in tensors_in((args, kwargs))):
        raise error
    name = str(func) if hasattr(func, "_op") else getattr(func, "__name__", str(func))
    floats = [each.dtype for each in tensors_in((args, kwargs)) if each.is_floating_point()]
    lacks_kernel = _lacks_kernel(func, error)
    # An older torch has no error of its own for a dtype that a kernel lacks.
    may_lack_dtype = lacks_kernel or torch.__version__ < "2.9"
    is_narrow = len(set(floats)) == 1 and floats[0] in _HALVES
    with contextlib.suppress(RuntimeError):
        if may_lack_dtype and is_narrow and not name.endswith("_") and "out" not in kwargs:
            wide = _converted((args, kwargs), lambda x: x.float() if x.dtype in _HALVES else x)
            result = func(*wide[0], **wide[1])
            note_stand_in(f"{name} in 16 bits")
            return _converted(result, lambda x: x.to(floats[0]) if x.is_floating_point() else x)
    if not lacks_kernel:
        raise error
    note_obstacle(f"the kernel {name}")
    try:
        result = shapes_only(func, args, kwargs)
        # So that a backward goes on, too.
        link = sum(each.sum() * 0 for each in tensors_in((args, kwargs)) if each.requires_grad)
        return _converted(result, lambda x: (x + link).to(x.dtype))
    except Exception:
        raise noted(error) from None


def _named(frame: FrameType) -> str:
    return f"{_module(frame)}.{getattr(frame.f_code, 'co_qualname', frame.f_code.co_name)}"


def _gap_in_torch_cuda(error: BaseException) -> str:
    """The name there that the subject has called, unless it only refuses its arguments."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    frames = [frame for frame in frames if _module(frame) != "ctypes"]
    inner = [*itertools.takewhile(lambda f: _module(f).startswith(_NEED_HARDWARE), frames[::-1])]
    is_raised = where.origin(error)[1] == "RAISE_VARARGS"
    is_refusal = is_raised and type(error) in (ValueError, TypeError)
    if not inner or is_refusal or _module(inner[0]).startswith("torch.cuda.amp"):
        return ""
    return _named(inner[-1])


def _may_want_gpu(frame: FrameType) -> bool:
    """For the compiled code that it calls. Torch's does only if it is handed a GPU's name."""
    if where.shown(frame.f_code.co_filename):
        return True
    is_ours = _module(frame).startswith((_OURS, "torch.distributed.distributed_c10d"))
    named = (str(each) for each in frame.f_locals.values() if isinstance(each, str | torch.device))
    return not is_ours and any(re.fullmatch(r"cuda(:\d+)?", each) for each in named)


def unpretended(error: BaseException) -> str:
    """What the subject used that cannot be pretended; empty if the error is about nothing such."""
    # A library that finds no driver often says so with an error of its own.
    earlier = error.__cause__ or error.__context__
    is_librarys = not where.is_beside_subject(where.origin(error)[0].f_code.co_filename)
    follows = earlier is not None and earlier.__traceback__ is not None and is_librarys
    return _gap(error) or (_gap(earlier) if earlier and follows else "")


def _gap(error: BaseException) -> str:
    if isinstance(error, node.DeviceError) or hasattr(error, "is_noted"):
        return ""
    if name := _gap_in_torch_cuda(error):
        return name
    if isinstance(error, AttributeError) and type(error.obj).__module__.startswith(_GPUS):
        return f"the attribute {error.name} of one of torch.cuda's objects"
    if isinstance(error, FileNotFoundError) and os.path.basename(str(error.filename)) in _TOOLS:
        return f"the program {error.filename}"
    frame, instruction = where.origin(error)
    file, package = frame.f_code.co_filename, _module(frame).partition(".")[0]
    if instruction == "RAISE_VARARGS" or package == "ctypes":
        # A library that has been told of a GPU may then look for its driver.
        has_just_asked = package == asker != "torch" and not where.is_beside_subject(file)
        is_unpretended = (package == "ctypes" and isinstance(error, OSError)) or (
            has_just_asked and not isinstance(error, (ValueError, TypeError, LookupError))
        )
    elif isinstance(error, ImportError):
        is_unpretended = str(error.path).endswith(".so")  # which could not be loaded
    else:
        # Torch's functions come through our mode. Compiled code that is called in any other way
        # sees the tensors as they are, on the CPU, and has only this error to say so with.
        is_unpretended = type(error).__name__ == "AcceleratorError" or (
            type(error) in _FROM_COMPILED and "CALL" in instruction and _may_want_gpu(frame)
        )
    return f"code that says {str(error).partition(chr(10))[0][:200]!r}" if is_unpretended else ""
