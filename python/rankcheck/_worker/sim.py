"""The process group "sim", which hands each call to the hub."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

from .channel import Message
from .link import Link, Tensors

_REDUCE_OPS = ("sum", "avg", "max", "min", "product")
_UNMODELLED = (
    "allgather_coalesced",
    "allreduce_coalesced",
    "gather_single",
    "gather_into_tensor",
    "split_group",
    "_start_coalescing",
    "start_coalescing",
)


class _LazyFuture(torch.futures.Future[Any]):
    """Its result arrives only when someone asks for it, so that a read before then shows."""

    work: SimWork

    def _settle(self, how: str) -> None:
        if not super().done() and self.work.finish(how):
            self.set_result(self.work.result())

    def wait(self) -> Any:
        self._settle("wait")
        return super().wait()

    def done(self) -> bool:
        self._settle("poll")
        return super().done()

    def then(self, callback: Any) -> Any:
        self._settle("future")
        return super().then(callback)

    def add_done_callback(self, callback: Any) -> None:
        self._settle("future")
        super().add_done_callback(callback)


class SimWork(dist.Work):
    def __init__(self, link: Link, numbers: list[int], outputs: Tensors) -> None:
        super().__init__()
        self._link = link
        self._numbers = numbers
        self._outputs = outputs
        link.kept_alive.append(self)

    def finish(self, how: str) -> bool:
        return all(self._link.wait(number, how) for number in self._numbers)

    def wait(self, timeout: object = None) -> bool:
        return self.finish("wait")

    def is_completed(self) -> bool:
        return self.finish("poll")

    def result(self) -> list[torch.Tensor]:
        return list(self._outputs)

    def _source_rank(self) -> int:
        return self._link.sources[self._numbers[-1]]

    source_rank = _source_rank

    def get_future(self) -> Any:
        future = _LazyFuture()
        future.work = self
        # A wait in C++ cannot be seen from here. So unless Python code asked for the future and
        # itself waits on it, asking counts as waiting.
        names = sys._getframe(1).f_code.co_names
        if "get_future" not in names or "wait" not in names:
            future._settle("future")
        return future


def _reduce_name(options: Any) -> str:
    op = getattr(options, "reduceOp", options)
    if op is None:
        return "sum"
    name: str = getattr(op, "op", op).name.lower()
    return name if name in _REDUCE_OPS else "that is bitwise or scaled"


class SimGroup(dist.ProcessGroup):
    """Torch's Python calls these methods, and its C++ does through overrides."""

    def __init__(self, link: Link, rank: int, size: int, name: str, members: list[int]) -> None:
        super().__init__(rank, size)  # type: ignore[call-arg, arg-type]
        self._link = link
        self._rank = rank
        self._name = name
        self._address: Message = {"group": name, "members": members} if members else {"group": name}

    def _post(self, call: Message, inputs: Tensors, outputs: Tensors, options: Any) -> int:
        call.update(self._address)
        return self._link.post(call, inputs, outputs, getattr(options, "asyncOp", True))

    def _work(self, call: Message, inputs: Tensors, outputs: Tensors, options: Any) -> SimWork:
        return SimWork(self._link, [self._post(call, inputs, outputs, options)], outputs)

    def _only(self, items: Any) -> Any:
        if isinstance(items, torch.Tensor):
            return items
        if len(items) != 1:
            self._link.unmodelled("several tensors on one rank")
        return items[0]

    def _options(self, opts: Any, others: dict[str, Any]) -> Any:
        """The methods have short forms too, such as allreduce(tensor, op=...)."""
        others.pop("timeout", None)
        if others.keys() - {"op", "root"}:
            self._link.unmodelled(f"a direct call with {', '.join(others)}")
        return next(iter(others.values()), opts)

    def _list(self, lists: Sequence[Any]) -> Tensors:
        flat: Tensors = (
            lists if not lists or isinstance(lists[0], torch.Tensor) else self._only(lists)
        )
        return list(flat)

    def __repr__(self) -> str:
        return f"<simulated group {self._address.get('members', 'of all ranks')}>"

    def getBackendName(self) -> str:
        # DDP's logger takes a group of that name for Gloo's own C++ class.
        is_ddp = sys._getframe(1).f_globals.get("__name__") == "torch.nn.parallel.distributed"
        return "sim" if is_ddp else "gloo"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        pass

    def getGroupDesc(self) -> str:
        return "sim"

    def setGroupDesc(self, description: str) -> None:
        pass

    @property
    def group_name(self) -> Any:
        return self._name

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]

    def allgather(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        return self._work({"op": "all_gather"}, [self._only(inputs)], self._list(outputs), opts)

    def all_gather_single(self, output: Any, input: Any, opts: Any = None) -> Any:
        return self._work({"op": "all_gather_into_tensor"}, [input], [output], opts)

    def allreduce(self, tensors: Any, opts: Any = None, **others: Any) -> Any:
        opts = self._options(opts, others)
        buffer = [self._only(tensors)]
        return self._work({"op": "all_reduce", "reduce": _reduce_name(opts)}, buffer, buffer, opts)

    def reduce_scatter(self, outputs: Any, inputs: Any, opts: Any = None, **others: Any) -> Any:
        opts = self._options(opts, others)
        call = {"op": "reduce_scatter", "reduce": _reduce_name(opts)}
        return self._work(call, self._list(inputs), [self._only(outputs)], opts)

    def reduce_scatter_single(self, output: Any, input: Any, opts: Any = None) -> Any:
        call = {"op": "reduce_scatter_tensor", "reduce": _reduce_name(opts)}
        return self._work(call, [input], [output], opts)

    def alltoall(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        return self._work({"op": "all_to_all"}, list(inputs), list(outputs), opts)

    def all_to_all_single(
        self, output: Any, input: Any, output_splits: Any, input_splits: Any, opts: Any = None
    ) -> Any:
        call = {
            "op": "all_to_all_single",
            "in_splits": [int(split) for split in input_splits],
            "out_splits": [int(split) for split in output_splits],
        }
        return self._work(call, [input], [output], opts)

    def broadcast(self, tensors: Any, opts: Any = None, **others: Any) -> Any:
        opts = self._options(opts, others)
        root = opts if isinstance(opts, int) else getattr(opts, "rootRank", 0)
        buffer = [self._only(tensors)]
        inputs, outputs = (buffer, []) if root == self._rank else ([], buffer)
        number = self._post({"op": "broadcast", "root": root}, inputs, outputs, opts)
        return SimWork(self._link, [number], buffer)

    def _root(self, opts: Any, others: Sequence[Any]) -> int:
        if others or not hasattr(opts, "rootRank"):
            self._link.unmodelled("the short form of a rooted call")
        return int(opts.rootRank)

    def reduce(self, tensors: Any, opts: Any = None, *others: Any, **named: Any) -> Any:
        call = {"op": "reduce", "root": self._root(opts, others), "reduce": _reduce_name(opts)}
        buffer = [self._only(tensors)]
        return self._work(call, buffer, buffer, opts)

    def gather(
        self, outputs: Any, inputs: Any, opts: Any = None, *others: Any, **named: Any
    ) -> Any:
        call = {"op": "gather", "root": self._root(opts, others)}
        return self._work(call, [self._only(inputs)], self._list(outputs), opts)

    def scatter(
        self, outputs: Any, inputs: Any, opts: Any = None, *others: Any, **named: Any
    ) -> Any:
        call = {"op": "scatter", "root": self._root(opts, others)}
        return self._work(call, self._list(inputs), [self._only(outputs)], opts)

    def send(self, tensors: Any, dstRank: int, tag: int) -> Any:
        return self._work(
            {"op": "send", "root": dstRank, "tag": tag}, [self._only(tensors)], [], None
        )

    def recv(self, tensors: Any, srcRank: int, tag: int) -> Any:
        return self._work(
            {"op": "recv", "root": srcRank, "tag": tag}, [], [self._only(tensors)], None
        )

    def recv_anysource(self, tensors: Any, tag: int) -> Any:
        return self.recv(tensors, -1, tag)

    def barrier(self, opts: Any = None, timeout: Any = None) -> Any:
        """As on Gloo, it also waits for the group's earlier collectives."""
        self._post({"op": "barrier"}, [], [], opts)
        return SimWork(self._link, self._link.open_collectives(self._name), [])

    def monitored_barrier(self, timeout: Any = None, wait_all_ranks: bool = False) -> None:
        self.barrier().wait()

    def meet(self) -> None:
        """Real ranks connect when a group is made, so all its members must make it."""
        self._work({"op": "new_group"}, [], [], None).wait()

    def _each(self, method: Any, outputs: Any, inputs: Any, opts: Any) -> SimWork:
        works = [method(output, inputs[index], opts) for index, output in enumerate(outputs)]
        return SimWork(self._link, [work._numbers[0] for work in works], outputs)

    # The functional collectives come this way, even for one tensor.
    def all_gather_single_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        return self._each(self.all_gather_single, outputs, inputs, opts)

    def reduce_scatter_single_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        return self._each(self.reduce_scatter_single, outputs, inputs, opts)


def _unmodelled(name: str) -> Any:
    def method(self: SimGroup, *_: Any, **__: Any) -> None:
        self._link.unmodelled(name)

    return method


for _name in _UNMODELLED:
    setattr(SimGroup, _name, _unmodelled(_name))

# The names before torch 2.14.
for _old, _new in {
    "_allgather_base": "all_gather_single",
    "_reduce_scatter_base": "reduce_scatter_single",
    "alltoall_base": "all_to_all_single",
    "allgather_into_tensor_coalesced": "all_gather_single_coalesced",
    "reduce_scatter_tensor_coalesced": "reduce_scatter_single_coalesced",
}.items():
    setattr(SimGroup, _old, getattr(SimGroup, _new))
