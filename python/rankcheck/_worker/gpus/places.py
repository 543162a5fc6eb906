"""Where a tensor is, also if torch's C++ has made it and so has left no note."""

from __future__ import annotations

from typing import Any, cast

import torch
from torch import Tensor

from ..base import node
from ..base.node import CPU, DEVICE, notes_on, thread

PLAIN = (Tensor, torch.nn.Parameter)

last_backward = CPU  # the device of its loss
has_crossed = False  # whether any graph of autograd's has spanned two devices


def _of_running_node() -> int | None:
    """A gradient is where the nearest leaf or move before its node has put the forward's tensor."""
    step: Any = torch._C._current_autograd_node()
    while step is not None:
        if DEVICE in step.metadata:
            return int(step.metadata[DEVICE])
        if isinstance(leaf := getattr(step, "variable", None), Tensor):
            return node.device_of(leaf)
        step = next((each for each, _ in step.next_functions if each is not None), None)
    return thread.in_call


def put(tensor: Tensor, device: int) -> None:
    for part in node.parts_of(tensor):
        if part.is_cpu:
            node.notes_of(part)[DEVICE] = device


def known(tensor: Tensor) -> int | None:
    """None if it has no memory on the CPU, or if it has come from compiled code outside a call."""
    if not tensor.is_cpu:  # A fake tensor shares its storage, and so its note, with one on "meta".
        return None
    if type(tensor) in PLAIN:  # Most calls end here, and a step makes thousands.
        try:
            noted: int = notes_on(tensor.untyped_storage())[DEVICE]
            return noted
        except (KeyError, RuntimeError):
            pass
    if DEVICE not in (notes := node.notes_of(tensor)):
        device = _of_running_node() if has_crossed else thread.in_call
        if device is None:
            return None
        notes[DEVICE] = device
    return int(notes[DEVICE])


def shown(tensor: Tensor) -> int:
    """What a subject is told. A guess is never the ground of an error."""
    if (device := known(tensor)) is not None:
        return device
    # A hook may have kept a gradient. Nothing else that is made on a GPU gets past the mode.
    is_gradient = tensor.is_cpu and tensor.is_floating_point()
    is_borrowed = type(tensor) in PLAIN and not getattr(_storage(tensor), "resizable", bool)()
    return last_backward if is_gradient and not is_borrowed else CPU


def _storage(tensor: Tensor) -> Any:
    return tensor.untyped_storage() if torch._C._has_storage(tensor) else None


def settle(result: Any, device: int) -> None:
    """A result that shares an argument's memory keeps its device."""
    if type(result) is Tensor and result.is_cpu and result.layout is torch.strided:
        try:
            notes_on(result.untyped_storage()).setdefault(DEVICE, device)
            return
        except RuntimeError:
            pass
    if isinstance(result, Tensor):
        for part in node.parts_of(result):
            if part.is_cpu:
                node.notes_of(part).setdefault(DEVICE, device)
    elif isinstance(result, (list, tuple)):
        for each in result:
            if isinstance(each, int | float):
                break
            settle(each, device)


def note_step_on(step: Any, device: int) -> None:
    """For a node of autograd's whose output is on another device than its input."""
    global has_crossed
    has_crossed, step.metadata[DEVICE] = True, device


def note_crossing(result: Tensor, source: int, target: int) -> None:
    """The gradient of a move goes back to where its tensor came from."""
    if (step := cast(Any, result.grad_fn)) is None:
        return

    def move_back(gradients: Any, _: Any) -> Any:
        if gradients[0] is None:
            return None
        with torch._C.DisableTorchFunction():
            put(moved := gradients[0].clone(), source)
        return (moved,)

    note_step_on(step, target)
    step.register_hook(move_back)
