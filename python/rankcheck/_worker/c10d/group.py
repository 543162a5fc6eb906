"""Our process group. It turns each of c10d's methods into calls of a few plain forms."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d

from ..base import node
from ..base.channel import Message
from . import backend
from .calls import Calls, joined
from .nccl import Nccl
from .on_gloo import OnGloo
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
backend.forward(
    [
        *("allgather", "allreduce", "alltoall", "reduce_scatter", "broadcast", "reduce", "gather"),
        *("scatter", "send", "recv", "recv_anysource", "barrier", "allreduce_coalesced"),
        *("allgather_coalesced", *list(_OLD_NAMES)[:6], *list(_OLD_NAMES.values())[:6]),
    ]
)


def _reducing(op: str, options: Any) -> Message:
    given = getattr(options, "reduceOp", options)
    name = "sum" if given is None else getattr(given, "op", given).name.lower()
    if name == "premul_sum":
        return {"op": op, "reduce": name, "factor": float(given.__getstate__()[1])}
    return {"op": op, "reduce": name}


def _root(options: Any) -> int:
    return int(getattr(options, "rootRank", options or 0))


@dataclasses.dataclass
class Plan:
    """What a group is made from."""

    link: Carrier | None  # without one, real Gloo carries its calls
    store: Any
    rank: int
    size: int
    members: list[int]  # empty for the group of all ranks
    name: str  # torch's
    address: str  # the hub's
    backend: str
    is_chosen: bool  # the subject has named that backend
    nccl: Nccl
    timeout: datetime.timedelta
    times_out: bool  # whether one that the subject sets holds
    description: str = "undefined"


class SimGroup(dist.ProcessGroup):
    """Torch's Python calls these methods, and its C++ does through overrides.

    Most have a short form too, such as allreduce(tensor, op=...), which `opts` then stands for.
    """

    def __init__(self, plan: Plan) -> None:
        rank, size = plan.rank, plan.size
        super().__init__(rank, size)  # type: ignore[call-arg, arg-type]
        self._plan, self._rank, self._size = plan, rank, size
        address: Message = {"group": plan.address}
        if plan.members:
            address["members"] = plan.members
        carrier = plan.link or OnGloo(dist.ProcessGroupGloo(plan.store, rank, size, plan.timeout))
        self.calls = Calls(carrier, address, plan.backend, plan.is_chosen, plan.nccl)
        self.timeout = plan.timeout
        self.splits = 0
        self._coalescing = contextlib.ExitStack()
        self._backend = backend.backend_of(self, rank, size)
        if isinstance(self._backend, _distributed_c10d.Backend):
            self._register_backend(torch.device("cpu"), self.BackendType.CUSTOM, self._backend)
            self._set_default_backend(self.BackendType.CUSTOM)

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
        return f"<simulated group {self._plan.members or 'of all ranks'}>"

    def getBackendName(self) -> str:
        """For torch's C++, which takes a group named "gloo" for Gloo's own class."""
        return "sim"

    def name(self) -> str:
        return "nccl" if self.calls.has_nccl else "gloo"

    _get_backend_name = name

    def _has_hooks(self) -> bool:
        """Torch 2.2 asks this of a group that it destroys, if the group's name is "nccl"."""
        return False

    def _get_backend(self, device: Any) -> Any:
        return self._backend

    def _get_sequence_number_for_group(self) -> int:
        return self.calls.made

    def get_group_store(self) -> Any:
        return self._plan.store

    def set_timeout(self, timeout: datetime.timedelta) -> None:
        self.timeout = timeout
        if self._plan.times_out:
            self.calls.timeout = timeout.total_seconds()

    @property
    def bound_device_id(self) -> torch.device | None:
        gpu = self.calls.nccl.bound_gpu if self.calls.has_nccl else None
        return None if gpu is None else torch.device("cuda", gpu)

    @bound_device_id.setter
    def bound_device_id(self, device: torch.device | None) -> None:
        if device is not None:
            self.calls.nccl.bind(device.index)

    def getGroupName(self) -> Any:
        return self._plan.name

    def setGroupName(self, name: str) -> None:
        pass

    def getGroupDesc(self) -> str:
        return self._plan.description

    def setGroupDesc(self, description: str) -> None:
        self._plan.description = description

    @property
    def group_name(self) -> Any:
        return self._plan.name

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
        gpus = [*getattr(opts, "device_ids", ())]
        is_on_gpu = not self.calls.has_gloo or gpus or self.bound_device_id
        if node.is_pretending and self.calls.has_nccl and is_on_gpu:
            call.update(self.calls.nccl.barrier(gpus), nccl=True)
        return self.calls.make(call, [], [], opts)

    def monitored_barrier(self, timeout: Any = None, wait_all_ranks: bool = False) -> None:
        self.calls.make({"op": "monitored_barrier"}, [], [], None).wait()

    def meet(self, is_split_off: bool = False) -> None:
        """Gloo's ranks connect when a group is made. NCCL's may wait until its first call."""
        if self.calls.has_gloo:
            self.calls.make({"op": "new_group"}, [], [], None).wait()
        if self.calls.has_nccl and not is_split_off:
            self.calls.make({"op": "new_group", "nccl": True}, [], [], None).wait()

    def next_part(self, members: list[int]) -> str:
        """The address of a part of the next split. Its ranks need not agree on torch's name."""
        return f"{self._plan.address}/{self.splits}.{members[0]}"

    def take_part_in_split(self, is_on_nccl: bool = True) -> None:
        """NCCL needs all ranks of the parent for that, and Gloo only those of the part."""
        self.splits += 1
        if self.calls.has_nccl and is_on_nccl:
            self.calls.make({"op": "split", "nccl": True}, [], [], None).wait()

    def split_group(
        self,
        ranks: list[int],
        timeout: datetime.timedelta | None = None,
        opts: Any = None,
        group_name: str | None = None,
        group_desc: str | None = None,
        device_types: list[torch.device] | None = None,
    ) -> Any:
        """`ranks` are this group's. A rank that is not among them gets None."""
        if not ranks or not all(0 <= rank < self._size for rank in ranks):
            raise RuntimeError(f"cannot split the ranks {ranks} off a group of {self._size}")
        kept = self._plan.backend
        if device_types and "," in kept:
            prefixes = tuple(f"{each.type}:" for each in device_types)
            kept = ",".join(each for each in kept.split(",") if each.startswith(prefixes))
        everyone = self._plan.members or range(self._size)
        members = [everyone[rank] for rank in ranks]
        address = self.next_part(members)
        self.take_part_in_split("nccl" in kept)
        if self._rank not in ranks:
            return None
        plan = dataclasses.replace(
            self._plan,
            store=dist.PrefixStore(address, self._plan.store),
            rank=ranks.index(self._rank),
            size=len(ranks),
            members=members,
            name=group_name or address,
            address=address,
            description=group_desc or "undefined",
            backend=kept,
            nccl=self.calls.nccl.split_off(opts),
            timeout=timeout or self.timeout,
        )
        part = SimGroup(plan)
        part.meet(is_split_off=True)
        return part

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
