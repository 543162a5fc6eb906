"""Decides what is pretended: what the user said, or else what the subject asks for."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import torch

from ..base import node, patches
from ..base.channel import Message
from ..base.loading import Reload
from . import (
    adapters,
    borders,
    copies,
    cuda,
    generators,
    graphs,
    kernels,
    legacy,
    limits,
    mode,
    moves,
    storages,
    streams,
)

_PARTS = (
    *(cuda, copies, streams, generators, graphs, storages, legacy),
    *(adapters, moves, kernels, borders, mode),
)

# An empty "device" or "backend" is left to the subject.
_chosen: Message = {}


def _start_again(asked: Message) -> NoReturn:
    raise Reload(asked)


tell: Callable[[Message], NoReturn] = _start_again


def backend() -> str:
    return str(_chosen["backend"] or ("nccl" if node.is_pretending else "gloo"))


def describe() -> Message:
    if not node.is_pretending and "nccl" not in backend():
        return {}
    device = "cuda" if node.is_pretending else "cpu"
    return {"device": device, "backend": backend(), "asked": _chosen.get("asked", False)}


def _is_open(key: str) -> bool:
    return not _chosen[key] and not (key == "device" and node.has_real_gpu())


def ask(**wanted: str) -> None:
    """Returns if the subject has what it asks for, or must do without."""
    for key, value in wanted.items():
        if _is_open(key) and value != (backend() if key == "backend" else None):
            tell({**_chosen, key: value, "asked": _chosen.get("asked") or not node.is_pretending})


def _ask_first(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    ask(device="cuda")
    return real(*args, **kwargs)


class _Watch(torch.overrides.TorchFunctionMode):
    """Finds the ways of asking for a GPU that never start torch.cuda."""

    def __init__(self) -> None:
        self.has_just_looked = False  # for a GPU, with no use of a tensor since
        self.is_on = contextlib.ExitStack()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.has_just_looked = False
        if moves.needs_gpu(func, args, kwargs or {}):
            ask(device="cuda")
        return func(*args, **(kwargs or {}))


def note_look() -> None:
    for listener in on_look:
        listener()


def _note_look(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    # Torch's own modules look all the time, on the CPU too. Its launcher looks for the subject.
    if (
        _watches
        and not node.is_pretending
        and (
            (caller := limits.caller()).partition(".")[0] != "torch"
            or caller == "torch.distributed.run"
        )
    ):
        _watches[-1].has_just_looked = True
        note_look()
    return real(*args, **kwargs)


_watches: list[_Watch] = []
on_look: list[Callable[[], None]] = []


@contextlib.contextmanager
def _watching() -> Iterator[None]:
    _watches.append(watch := _Watch())
    try:
        with patches.during("torch.Generator", generators.Generator), watch.is_on:
            watch.is_on.enter_context(watch)
            yield
    except Exception:
        if watch.has_just_looked:
            ask(device="cuda")
        raise
    finally:
        _watches.pop()


def watching() -> contextlib.AbstractContextManager[Any]:
    return _watching() if _is_open("device") else contextlib.nullcontext()


def stop_watching() -> None:
    """It slows every operation. A run that then fails for lack of a GPU is repeated with it."""
    if _watches and torch.overrides._get_current_function_mode_stack() == _watches[-1:]:
        _watches[-1].is_on.close()


def _notice_requests() -> None:
    for name in ("_lazy_init", "set_device", "Stream.__new__", "Event.__new__"):
        patches.wrap(f"torch.cuda.{name}", _ask_first)
    for name in ("is_available", "device_count"):
        patches.wrap(f"torch.cuda.{name}", _note_look)
    patches.wrap(
        "torch.cuda.device.__enter__",
        lambda real, context: _ask_first(real, context) if context.idx >= 0 else real(context),
    )
    for name in dir(getattr(torch, "accelerator", None)):
        if name in ("is_available", "device_count", "current_accelerator"):
            patches.wrap(f"torch.accelerator.{name}", _note_look)
        elif name in ("set_device_index", "set_device_idx"):
            patches.wrap(f"torch.accelerator.{name}", _ask_first)
    legacy.install_for_gpus()


def begin(chosen: Message) -> None:
    is_first = not _chosen
    _chosen.update({key: chosen[key] for key in ("device", "backend", "asked") if key in chosen})
    if _chosen["device"] == "cuda" and not node.is_pretending:
        node.is_pretending = True
        os.environ.pop(node.VISIBLE, None)
        node.hide_real_gpus()
        for part in _PARTS:
            part.install()
    elif is_first and not _chosen["device"]:
        _notice_requests()
