"""Where Python and torch's C++ call each other past the mode, as in a backward or a new thread."""

from __future__ import annotations

import functools
import inspect
import threading
from typing import Any

import torch
from torch import Tensor

from ..base import node, patches
from ..base.node import CPU, thread
from . import autocast, generators, mixing, places
from .mode import resumed
from .operators import tensors_in


class _Engine:
    def __init__(self, engine: Any) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        """On a GPU it runs on that GPU's own thread."""
        # It may start from edges of the graph, and then only their gradients show where.
        roots = [each for given in args[:2] for each in given if isinstance(each, Tensor)]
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


def _make_nested(real: Any, tensors: Any, **options: Any) -> Any:
    with torch._C.DisableTorchFunction():
        given = options.get("device")
        device = mixing.leading_device(tensors) if given is None else node.meant_by(given)
        if device is None:
            return real(tensors, **options)
        places.put(nested := real(tensors, **{**options, "device": "cpu"}), device)
    return nested


def _from_dlpack(real: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
    is_own = isinstance(source, Tensor) and source.is_cuda and not (args or kwargs)
    return source.data if is_own else real(source, *args, **kwargs)


def _check_gradients(name: str, wanted: list[int | None], gradients: Any, _: Any) -> None:
    for gradient, device in zip(gradients, wanted, strict=False):
        found = node.device_of(gradient) if type(gradient) is Tensor and gradient.dim() else None
        if found is not None and device is not None and found != device:
            raise (RuntimeError if CPU in (found, device) else node.DeviceError)(
                f"{name} returned an invalid gradient: expected device {node.name_of(device)} "
                f"but got {node.name_of(found)}"
            )


def _seeing_devices(real: Any) -> Any:
    """A function with a backward of its own may move tensors, and must move gradients back."""

    unbound = inspect.getattr_static(real.__self__, "apply")

    def apply(sort: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = unbound.__get__(None, sort)(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            output = next((each for each in tensors_in([result]) if each.grad_fn), None)
            if output is None or not isinstance(step := output.grad_fn, sort._backward_cls):
                return result
            inputs = [each for each in args if isinstance(each, Tensor)]
            wanted = [node.device_of(x) if type(x) in places.PLAIN else None for x in inputs]
            sources = {node.device_of(each) for each in inputs if each.requires_grad}
            if (own := node.device_of(output)) is not None and sources - {own, None}:
                places.note_step_on(step, own)
            step.register_hook(functools.partial(_check_gradients, step.name(), wanted))
        return result

    return classmethod(apply)


def install() -> None:
    patches.change("torch.autograd.Variable._execution_engine", _Engine)
    patches.wrap("torch._C._autograd._push_saved_tensors_default_hooks", _push_hooks)
    patches.wrap("threading.Thread._bootstrap_inner", _run_thread)
    patches.change("torch.autograd.Function.apply", _seeing_devices)
    patches.wrap("torch._C._nested.nested_tensor", _make_nested)
    patches.wrap("torch.from_dlpack", _from_dlpack)
    if torch.__version__ < "2.1":
        _see("torch.Tensor.__getitem__")
    for name in ("ScriptFunction", "ScriptMethod"):
        _see(f"torch._C.{name}.__call__")
    for name in ("_verify_params_across_processes", "_broadcast_coalesced"):
        _see(f"torch.distributed.{name}")
