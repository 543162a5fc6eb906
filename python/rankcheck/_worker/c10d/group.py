"""Our process group. It turns each of c10d's methods into calls of a few plain forms."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d

from ..base import node
from ..base.channel import Message
from .calls import Calls, joined
from .work import Carrier, Tensors, Work

# The names before torch 2.14.
_OLD_NAMES = {
    "_allgather_base": "all_gather_single",
    "_reduce_scatter_base": "reduce_scatter_single",
    "alltoall_base": "all_to_all_single",
    "gather_into_tensor": "gather_single",
    "allgather_into_tensor_coalesced": "all_gather_single_coalesced",
    "reduce_scatter_tensor_coalesced": "reduce_scatter_single_coalesced",
    "_start_coalescing": "start_coalescing",
    "_end_coalescing": "end_coalescing",
}
_CALLS = (
    *("allgather", "allreduce", "alltoall", "reduce_scatter", "broadcast", "reduce", "gather"),
    *("scatter", "send", "recv", "recv_anysource", "barrier", "allreduce_coalesced"),
    *("allgather_coalesced", *list(_OLD_NAMES)[:6], *list(_OLD_NAMES.values())[:6]),
)


def _reducing(op: str, options: Any) -> Message:
    given = getattr(options, "reduceOp", options)
    name = "sum" if given is None else getattr(given, "op", given).name.lower()
    if name == "premul_sum":
        return {"op": op, "reduce": name, "factor": float(given.__getstate__()[1])}
    return {"op": op, "reduce": name}


def _root(options: Any) -> int:
    return int(getattr(options, "rootRank", options or 0))


class _Forwarding:
    """The group's backend. Torch's dispatcher calls it, and its Python asks what it supports."""

    group: SimGroup
    # Reading an inherited one of these crashes torch 2.14.
    supports_coalescing = supports_splitting = supports_time_estimate = False
    supports_shrinking = supports_reconfigure = supports_window = False

    def getBackendName(self) -> str:
        return "sim"

    def name(self) -> str:
        return self.group.name()

    def supports_tensor_alloc(self, device: Any) -> bool:
        return False

    def _get_sequence_number_for_group(self) -> int:
        return self.group.calls.made


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: getattr(self.group, name)(*args, **kwargs)


for _name in _CALLS:
    setattr(_Forwarding, _name, _forward(_name))

_Backend: Any = type("SimBackend", (_Forwarding, _distributed_c10d.Backend), {})


class SimGroup(dist.ProcessGroup):
    """Torch's Python calls these methods, and its C++ does through overrides.

    Most have a short form too, such as allreduce(tensor, op=...), which `opts` then stands for.
    """

    def __init__(
        self, carrier: Carrier, rank: int, size: int, address: Message, backend: str, chosen: bool
    ) -> None:
        super().__init__(rank, size)  # type: ignore[call-arg, arg-type]
        self.calls = Calls(carrier, address, backend, chosen)
        self._rank, self._size = rank, size
        self._address = address
        self._coalescing = contextlib.ExitStack()
        self._backend: Any
        try:
            self._backend = _Backend(rank, size)
        except TypeError:  # An older torch cannot subclass it, and needs it for less.
            self._backend = _Forwarding()
        else:
            self._register_backend(torch.device("cpu"), self.BackendType.CUSTOM, self._backend)
            self._set_default_backend(self.BackendType.CUSTOM)
        self._backend.group = self

    def _only(self, items: Any) -> Any:
        if isinstance(items, torch.Tensor):
            return items
        if len(items) != 1:
            self.calls.carrier.unmodelled("several tensors on one rank")
        return items[0]

    def _list(self, lists: Sequence[Any]) -> Tensors:
        is_flat = not lists or isinstance(lists[0], torch.Tensor)
        return list(lists if is_flat else self._only(lists))

    def __repr__(self) -> str:
        return f"<simulated group {self._address.get('members', 'of all ranks')}>"

    def getBackendName(self) -> str:
        """For torch's C++, which takes a group named "gloo" for Gloo's own class."""
        return "sim"

    def name(self) -> str:
        return "nccl" if self.calls.has_nccl else "gloo"

    _get_backend_name = name

    def _get_backend(self, device: Any) -> Any:
        return self._backend

    def _get_sequence_number_for_group(self) -> int:
        return self.calls.made

    def get_group_store(self) -> Any:
        return dist.distributed_c10d._get_process_group_store(self)

    def getGroupName(self) -> Any:
        return self._address["group"]

    def setGroupName(self, name: str) -> None:
        pass

    def getGroupDesc(self) -> str:
        return "sim"

    def setGroupDesc(self, description: str) -> None:
        pass

    @property
    def group_name(self) -> Any:
        return self._address["group"]

    @property
    def _device_types(self) -> list[torch.device]:
        has_gpus = self.calls.has_nccl and node.is_pretending
        names = ["cpu"] * (self.calls.has_gloo or not has_gpus) + ["cuda"] * has_gpus
        return [torch.device(name) for name in names]

    def allgather(self, outputs: Any, inputs: Any, opts: Any = None, timeout: Any = None) -> Any:
        return self.calls.make(
            {"op": "all_gather"}, [self._only(inputs)], self._list(outputs), opts
        )

    def all_gather_single(self, output: Any, input: Any, opts: Any = None) -> Any:
        return self.calls.make({"op": "all_gather_into_tensor"}, [input], [output], opts)

    def allreduce(self, tensors: Any, opts: Any = None, timeout: Any = None, op: Any = None) -> Any:
        buffer = [self._only(tensors)]
        return self.calls.make(_reducing("all_reduce", op or opts), buffer, buffer, opts)

    def reduce_scatter(
        self, outputs: Any, inputs: Any, opts: Any = None, timeout: Any = None, op: Any = None
    ) -> Any:
        call = _reducing("reduce_scatter", op or opts)
        return self.calls.make(call, self._list(inputs), [self._only(outputs)], opts)

    def reduce_scatter_single(self, output: Any, input: Any, opts: Any = None) -> Any:
        return self.calls.make(_reducing("reduce_scatter_tensor", opts), [input], [output], opts)

    def alltoall(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        return self.calls.make({"op": "all_to_all"}, list(inputs), list(outputs), opts)

    def all_to_all_single(
        self, output: Any, input: Any, output_splits: Any, input_splits: Any, opts: Any = None
    ) -> Any:
        call = {
            "op": "all_to_all_single",
            "in_splits": [int(split) for split in input_splits],
            "out_splits": [int(split) for split in output_splits],
        }
        return self.calls.make(call, [input], [output], opts)

    def broadcast(self, tensors: Any, opts: Any = None, timeout: Any = None, root: int = 0) -> Any:
        root, buffer = _root(root or opts), [self._only(tensors)]
        inputs, outputs = (buffer, []) if root == self._rank else ([], buffer)
        return self.calls.make({"op": "broadcast", "root": root}, inputs, outputs, opts, buffer)

    def reduce(
        self, tensors: Any, opts: Any = None, op: Any = None, timeout: Any = None, root: int = 0
    ) -> Any:
        call = _reducing("reduce", opts if hasattr(opts, "reduceOp") else op)
        buffer = [self._only(tensors)]
        return self.calls.make({**call, "root": _root(root or opts)}, buffer, buffer, opts)

    def gather(
        self, outputs: Any, inputs: Any, opts: Any = None, timeout: Any = None, root: int = 0
    ) -> Any:
        call = {"op": "gather", "root": _root(root or opts)}
        return self.calls.make(call, [self._only(inputs)], self._list(outputs), opts)

    def gather_single(self, output: Any, input: Any, opts: Any = None) -> Any:
        is_root = _root(opts) == self._rank
        slots = output.view(self._size, *input.shape).unbind() if is_root else ()
        return self.gather(list(slots), [input], opts)

    def scatter(
        self, outputs: Any, inputs: Any, opts: Any = None, timeout: Any = None, root: int = 0
    ) -> Any:
        call = {"op": "scatter", "root": _root(root or opts)}
        return self.calls.make(call, self._list(inputs), [self._only(outputs)], opts)

    def send(self, tensors: Any, dstRank: int, tag: int) -> Any:
        call = {"op": "send", "root": int(dstRank), "tag": int(tag)}
        return self.calls.make(call, [self._only(tensors)], [], None)

    def recv(self, tensors: Any, srcRank: int, tag: int) -> Any:
        call = {"op": "recv", "root": int(srcRank), "tag": int(tag)}
        return self.calls.make(call, [], [self._only(tensors)], None)

    def recv_anysource(self, tensors: Any, tag: int) -> Any:
        return self.recv(tensors, -1, tag)

    def barrier(self, opts: Any = None, timeout: Any = None) -> Any:
        call: Message = {"op": "barrier"}
        if node.is_pretending and not self.calls.has_gloo:
            known = [*getattr(opts, "device_ids", ()), self.calls.bound_gpu, self.calls.last_gpu]
            call["gpu"] = next((gpu for gpu in known if gpu is not None), None)
            if call["gpu"] is None:
                call["gpu"] = dist.get_rank() % node.count
                if call["gpu"] != node.current():
                    call["misguessed"] = True
        return self.calls.make(call, [], [], opts)

    def monitored_barrier(self, timeout: Any = None, wait_all_ranks: bool = False) -> None:
        self.calls.make({"op": "monitored_barrier"}, [], [], None).wait()

    def meet(self) -> None:
        """Gloo's ranks connect when a group is made, and NCCL's at its first call."""
        self.calls.make({"op": "new_group"}, [], [], None).wait()

    def _coalesced(self, call: Message, inputs: Tensors, outputs: Any, opts: Any) -> Work:
        call["coalesced"] = [str(tensor.dtype) for tensor in inputs]
        pairs = zip(inputs, outputs, strict=True)
        return joined([self.calls.make(dict(call), [one], slots, opts) for one, slots in pairs])

    def allreduce_coalesced(self, tensors: Any, opts: Any = None) -> Any:
        return self._coalesced(_reducing("all_reduce", opts), tensors, zip(tensors), opts)

    def allgather_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        return self._coalesced({"op": "all_gather"}, inputs, zip(*outputs, strict=True), opts)

    def all_gather_single_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        return self._coalesced({"op": "all_gather_into_tensor"}, inputs, zip(outputs), opts)

    def reduce_scatter_single_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        return self._coalesced(_reducing("reduce_scatter_tensor", opts), inputs, zip(outputs), opts)

    def start_coalescing(self, device: Any) -> None:
        if not self.calls.has_nccl:
            raise RuntimeError("Gloo cannot coalesce calls on a device")
        self._batch = self._coalescing.enter_context(self.calls.batch())

    def end_coalescing(self, device: Any) -> Work:
        self._coalescing.close()
        return joined(self._batch)


for _old, _new in _OLD_NAMES.items():
    setattr(SimGroup, _old, getattr(SimGroup, _new))
