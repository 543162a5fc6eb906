"""Collectives that keep their contracts, each written in another way."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

Group = dist.ProcessGroup | None


def fresh(x: Tensor) -> Tensor:
    return x.detach().clone(memory_format=torch.contiguous_format)


def everyones(x: Tensor, group: Group = None) -> list[Tensor]:
    parts = [x.new_empty(len(x)) for _ in range(dist.get_world_size(group))]
    dist.all_gather(parts, fresh(x), group=group)
    return parts


def reduce_copy(x: Tensor, op: Any = dist.ReduceOp.SUM, group: Group = None) -> Tensor:
    total = fresh(x)
    dist.all_reduce(total, op, group)
    return total


def mean_by_reciprocal(x: Tensor) -> Tensor:
    return reduce_copy(x) * (1 / dist.get_world_size())


def reduce_in_place(x: Tensor) -> None:
    x.copy_(reduce_copy(x))


def shift(x: Tensor, arriving: int) -> Tensor:
    """Sends to the next rank, and returns the `arriving` elements from the one before."""
    rank, world = dist.get_rank(), dist.get_world_size()
    received = x.new_empty(arriving)
    sending = dist.isend(x.contiguous(), (rank + 1) % world)
    dist.recv(received, (rank - 1) % world)
    assert sending is not None
    sending.wait()
    return received


def ring_all_reduce(x: Tensor) -> Tensor:
    rank, world = dist.get_rank(), dist.get_world_size()
    total = fresh(x)
    chunks = total.tensor_split(world)
    for step in range(world - 1):
        target = chunks[(rank - step - 1) % world]
        target += shift(chunks[(rank - step) % world], len(target))
    for step in range(world - 1):
        target = chunks[(rank - step) % world]
        target.copy_(shift(chunks[(rank - step + 1) % world], len(target)))
    return total


class AdjointReduce(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return reduce_copy(x)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> Tensor:
        return reduce_copy(upstream[0])


class IdentityReduce(AdjointReduce):
    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> Tensor:
        return upstream[0]


class AdjointMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        most = reduce_copy(x, dist.ReduceOp.MAX)
        ctx.wins = x == most
        return most

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> Any:
        return reduce_copy(upstream[0]) * ctx.wins


def gather_into_tensor(x: Tensor, group: Group = None) -> Tensor:
    out = x.new_empty(dist.get_world_size(group) * len(x))
    dist.all_gather_into_tensor(out, fresh(x), group)
    return out


def scatter_by_all_to_all(x: Tensor, world_size: int) -> Tensor:
    return exchange(x).view(world_size, len(x) // world_size).sum(0).to(x.dtype)


def exchange(x: Tensor, group: Group = None) -> Tensor:
    out = x.new_empty(len(x))
    dist.all_to_all_single(out, fresh(x), group=group)
    return out


def local(rank_tensors: list[Tensor], collective: str) -> list[Tensor]:
    world, rows = len(rank_tensors), torch.stack(rank_tensors)
    if collective == "all_gather":
        return [rows.flatten().clone() for _ in range(world)]
    chunks = rows.view(world, world, rows.shape[1] // world).unbind(1)
    if collective == "all_to_all":
        return [chunk.flatten() for chunk in chunks]
    return [chunk.sum(0).to(rows.dtype) for chunk in chunks]


def local_sum(rank_tensors: list[Tensor]) -> list[Tensor]:
    total = torch.stack(rank_tensors).sum(0).to(rank_tensors[0].dtype)
    return list(total.repeat(len(rank_tensors), 1))


def mean_beside_the_sum(x: Tensor) -> Tensor:
    return x.copy_(reduce_copy(x)) / dist.get_world_size()


def mean_in_place(x: Tensor) -> Tensor:
    return x.copy_(reduce_copy(x)).div_(dist.get_world_size())


def mean_over_its_scratch(x: Tensor) -> Tensor:
    """Needs input=overwritten."""
    mean = reduce_copy(x) / dist.get_world_size()
    x.zero_()
    return mean


class ForwardOnly(AdjointReduce):
    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> Tensor:
        raise NotImplementedError("it is for metrics")


def reduces_in_memory_order(x: Tensor) -> Tensor:
    """Right as long as all ranks have one layout."""
    total = x.detach().clone()
    dist.all_reduce(total.as_strided((total.numel(),), (1,)))
    return total
