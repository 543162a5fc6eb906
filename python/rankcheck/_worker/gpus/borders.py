"""Where Python and torch's C++ call each other past the mode, as in a backward or a new thread."""

from __future__ import annotations

import threading
from typing import Any

import torch
from torch import Tensor

from ..base import node, patches
from ..base.node import CPU, thread
from . import autocast, generators, mixing, places
from .mode import resumed


class _Engine:
    def __init__(self, engine: Any) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        """On a GPU it runs on that GPU's own thread."""
        roots = [each for each in (args[0] if args else ()) if isinstance(each, Tensor)]
        with torch._C.DisableTorchFunction():
            device = places.shown(roots[0]) if roots else places.last_backward
        places.last_backward = device
        with resumed(), node.on(thread.current if device == CPU else device, device):
            gradients = self._engine.run_backward(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            for gradient, wanted in zip(gradients or (), args[4] if args[4:] else (), strict=False):
                places.settle(gradient, places.shown(wanted) if torch.is_tensor(wanted) else device)
        return gradients


def _push_hooks(real: Any, pack: Any, unpack: Any) -> None:
    real(resumed()(pack), unpack)


def _run_thread(run: Any, thread: threading.Thread) -> None:
    with resumed():
        run(thread)


def _see(target: str) -> None:
    """For compiled code that takes tensors and asks no mode."""

    def seen(real: Any, /, *args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            device = mixing.leading_device(args, kwargs)
        if device is None:
            return real(*args, **kwargs)
        drawing = generators.drawing(device, args, kwargs)
        with node.on(thread.current, device), autocast.as_on(device), drawing:
            result = real(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            places.settle(result, device)
        return result

    patches.wrap(target, seen)


def install() -> None:
    patches.change("torch.autograd.Variable._execution_engine", _Engine)
    patches.wrap("torch._C._autograd._push_saved_tensors_default_hooks", _push_hooks)
    patches.wrap("threading.Thread._bootstrap_inner", _run_thread)
    if torch.__version__ < "2.1":
        _see("torch.Tensor.__getitem__")
    for name in ("ScriptFunction", "ScriptMethod"):
        _see(f"torch._C.{name}.__call__")
    for name in ("_verify_params_across_processes", "_broadcast_coalesced"):
        _see(f"torch.distributed.{name}")
