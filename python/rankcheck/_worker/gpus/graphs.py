"""CUDA graphs. A capture computes nothing, and notes each operator with the memory that it uses.

A replay runs those operators on that same memory and runs no Python of the subject's. So a number
stays as it was captured, and a tensor that has been replaced is not the one that is read.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from ..base import node, patches
from ..c10d import calls
from . import autocast, cuda, limits, streams
from .operators import Operators, tensors_in, wraps_tensors, written_by

Action = Callable[[], object]

_NEED_THE_HOST = ("data_dependent_output", "dynamic_output_shape")
_captures: list[_Capture] = []


def _has_tag(op: Any, *names: str) -> bool:
    return any(getattr(torch.Tag, name) in op.tags for name in names)


def pinned_down(values: Any) -> Any:
    """With tensors that keep their memory and shape, whatever becomes of the subject's."""

    def pin(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        is_number = value.dim() == 0 and node.device_of(value) == node.CPU
        return (
            value.clone() if is_number and "is_pinned" not in node.notes_of(value) else value.data
        )

    with torch._C.DisableTorchFunction():
        return tree_map(pin, values)


def _replay(op: Any, args: Any, kwargs: dict[str, Any], outputs: list[Tensor]) -> None:
    results = [*tensors_in([op(*args, **kwargs)])]
    for output, result in zip(outputs, results, strict=True):
        if "c10d" in op.namespace:
            result = torch.ops._c10d_functional.wait_tensor(result)
        with torch._C.DisableTorchFunction():
            if output.data_ptr() != result.data_ptr():
                # What a kernel keeps for its backward may have another size on the CPU.
                (output if output.shape == result.shape else output.resize_as_(result)).copy_(
                    result
                )


class _Capture(Operators):
    def __init__(self) -> None:
        super().__init__()
        self.actions: list[Action] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(map(wraps_tensors, types)):
            return NotImplemented
        kwargs = kwargs or {}
        is_ours = getattr(torch._C, "_is_torch_function_all_disabled", bool)()
        with torch._C.DisableTorchFunction():
            if is_ours or not self._is_kernel(op, args, kwargs):
                return op(*args, **kwargs)
            try:
                result = limits.shapes_only(op, args, kwargs)
            except Exception:
                if _has_tag(op, *_NEED_THE_HOST):
                    words = f"{op} makes the host wait, which a capture does not permit"
                    raise RuntimeError(f"CUDA error: {words}") from None
                if written_by(op, args, kwargs):
                    limits.note_obstacle(f"the kernel {op} in a CUDA graph")
                result = op(*args, **kwargs)
            outputs = [each.data for each in tensors_in([result])]
            args, kwargs = pinned_down((args, kwargs))
            self.actions.append(functools.partial(_replay, op, args, kwargs, outputs))
            return result

    @staticmethod
    def _is_kernel(op: Any, args: Any, kwargs: dict[str, Any]) -> bool:
        tensors = [*tensors_in((args, kwargs))]
        if {node.thread.in_call, *map(node.device_of, tensors)} <= {None, node.CPU}:
            return False
        returns = op._schema.returns
        is_view = any(each.alias_info and not each.alias_info.is_write for each in returns)
        if is_view or _has_tag(op, "inplace_view") or not all(each.is_cpu for each in tensors):
            return False
        gives_tensors = any("Tensor" in str(each.type) for each in returns)
        return gives_tensors or _has_tag(op, *_NEED_THE_HOST) or bool(tensors and not returns)


def is_capturing() -> bool:
    return bool(_captures)


def repeat_on_replay(action: Action) -> None:
    for capture in _captures:
        capture.actions.append(action)


def launch(action: Action) -> None:
    """Now, or at each replay of the graph that is being captured."""
    repeat_on_replay(action) if _captures else action()


class CUDAGraph:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._actions: list[Action] | None = None
        self._pool, self._gpu = cuda.new_pool(), 0

    def capture_begin(self, pool: Any = None, *args: Any, **kwargs: Any) -> None:
        limits.note_stand_in("CUDA graphs")
        self._pool, self._gpu = pool or self._pool, node.checked(None)
        _captures.append(capture := _Capture())
        calls.put_off = repeat_on_replay
        capture.__enter__()

    def capture_end(self) -> None:
        capture, calls.put_off = _captures.pop(), None
        capture.__exit__(None, None, None)
        self._actions = capture.actions

    def replay(self) -> None:
        if self._actions is None:
            raise RuntimeError("Called CUDAGraph.replay without a preceding successful capture")
        with node.on(self._gpu, self._gpu), torch.no_grad(), autocast.without():
            for action in self._actions:
                action()

    def reset(self) -> None:
        self._actions = None

    def pool(self) -> Any:
        return self._pool

    def _do_nothing(self, *args: Any, **kwargs: Any) -> None:
        pass

    instantiate = register_generator_state = enable_debug_mode = debug_dump = _do_nothing


class graph:
    default_capture_stream: streams.Stream | None = None

    def __init__(
        self, cuda_graph: CUDAGraph, pool: Any = None, stream: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        self.cuda_graph, self._pool = cuda_graph, pool
        self.capture_stream = stream or streams.Stream()
        self._open = contextlib.ExitStack()

    def __enter__(self) -> None:
        calls.synchronize()
        self._open.enter_context(self.capture_stream)
        self.cuda_graph.capture_begin(self._pool)
        self._open.callback(self.cuda_graph.capture_end)

    def __exit__(self, *_: object) -> None:
        self._open.close()


class Graph(CUDAGraph):
    """That of torch.accelerator."""

    def __enter__(self) -> None:
        calls.synchronize()
        self.capture_begin()

    def __exit__(self, *_: object) -> None:
        self.capture_end()


def install() -> None:
    patches.put("torch.cuda", {"CUDAGraph": CUDAGraph, "graph": graph})
    patches.put_where_present("torch.accelerator", {"Graph": Graph})
    patches.put(
        "torch.cuda.graphs",
        {
            "_graph_pool_handle": cuda.new_pool,
            "_cuda_isCurrentStreamCapturing": is_capturing,
        },
    )
