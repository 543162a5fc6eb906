"""Backends with one fault each. catalogue.toml says what must find it."""

import functools
from typing import Any

import torch
import torch.distributed as dist
from wrapping import OverGloo, register


class IgnoresRoot(OverGloo):
    def broadcast(self, tensors: Any, *_: Any, **__: Any) -> Any:
        return self.gloo.broadcast(tensors)


class AddsOwnFirst(OverGloo):
    def allreduce(self, tensors: Any, opts: Any = None, *_: Any, **__: Any) -> Any:
        if opts.reduceOp != dist.ReduceOp.SUM:
            return self.gloo.allreduce(tensors, opts)
        parts, rank = self.gathered(tensors[0]), self.rank()
        tensors[0].copy_(functools.reduce(torch.add, parts[rank:] + parts[:rank]))
        return self.gloo.barrier()


class UsesInputAsScratch(OverGloo):
    def reduce_scatter_single(self, output: Any, source: Any, opts: Any = None) -> Any:
        work = self.gloo._reduce_scatter_base(output, source, opts)
        work.wait()
        source.zero_()
        return work


register("ignores_root", IgnoresRoot)
register("adds_own_first", AddsOwnFirst)
register("uses_input_as_scratch", UsesInputAsScratch)
