"""Gathers that keep their contracts, each written in another way."""

import functools
import pickle
from typing import Any

import torch
import torch.distributed as dist
from pieces import Group, all_rows, equal_parts, joined, padded, summed, trimmed, uneven_parts
from torch import Tensor


def pad_and_trim(x: Tensor, group: Group = None) -> Tensor:
    return joined(uneven_parts(x, group), x, group)


def as_list(x: Tensor) -> list[Tensor]:
    parts = uneven_parts(x)
    parts[dist.get_rank()] = x
    return parts


class Summing(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, group: Group = None) -> Tensor:
        parts = uneven_parts(x, group)
        ctx.rows, ctx.group = [len(part) for part in parts], group
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None]:
        return summed(upstream[0], ctx.group).split(ctx.rows)[dist.get_rank(ctx.group)], None


class ScaledAllToAll(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        world, ctx.rows = dist.get_world_size(), all_rows(x)
        out = x.new_empty((sum(ctx.rows), *x.shape[1:]))
        dist.all_to_all_single(out, torch.cat([x] * world).contiguous(), ctx.rows, [len(x)] * world)
        return out

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> Tensor:
        own: Tensor = upstream[0].split(ctx.rows)[dist.get_rank()]
        return own * dist.get_world_size()


class StackedReduceScatter(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        out = x.new_empty(dist.get_world_size() * x.numel())
        dist.all_gather_into_tensor(out, x.contiguous().view(-1))
        return out.view(-1, *x.shape).clone()

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> Tensor:
        own = upstream[0].new_empty(upstream[0][0].numel())
        dist.reduce_scatter_tensor(own, upstream[0].contiguous().view(-1))
        return own.view(upstream[0].shape[1:])


def async_broadcasts(x: Tensor, group: Group = None) -> Tensor:
    rank = dist.get_rank(group)
    parts = [x.new_empty((rows, *x.shape[1:])) for rows in all_rows(x, group)]
    parts[rank].copy_(x.detach())
    works = [
        dist.broadcast(
            part, root if group is None else dist.get_global_rank(group, root), group, True
        )
        for root, part in enumerate(parts)
    ]
    for work in works:
        assert work is not None
        work.get_future().wait()
    return joined(parts, x, group)


def ring(x: Tensor) -> Tensor:
    rank, world = dist.get_rank(), dist.get_world_size()
    parts = [x.new_empty((rows, *x.shape[1:])) for rows in all_rows(x)]
    parts[rank].copy_(x.detach())
    for step in range(world - 1):
        sending = dist.isend(parts[(rank - step) % world], (rank + 1) % world)
        dist.recv(parts[(rank - step - 1) % world], (rank - 1) % world)
        assert sending is not None
        sending.wait()
    return joined(parts, x)


def objects(x: Tensor) -> Tensor:
    """The rows travel as Python bytes."""
    gathered: list[Any] = [None] * dist.get_world_size()
    raw = x.new_empty(x.shape).copy_(x.detach()).view(-1).view(torch.uint8)
    dist.all_gather_object(gathered, pickle.dumps((len(x), raw.tolist())))
    parts = [x.new_empty((pickle.loads(part)[0], *x.shape[1:])) for part in gathered]
    for part, sent in zip(parts, gathered, strict=True):
        part.view(-1).view(torch.uint8).copy_(torch.tensor(pickle.loads(sent)[1]))
    return torch.cat(parts)


def through_root(x: Tensor, world_size: int, rank: int) -> Tensor:
    rows = all_rows(x)
    mine = padded(x, max(rows)).contiguous()
    everything = x.new_empty((world_size, *mine.shape))
    dist.gather(mine, list(everything) if rank == 0 else None)
    dist.broadcast(everything, 0)
    return joined(trimmed(list(everything), rows), x)


@functools.cache
def _side_group() -> Any:
    return dist.new_group(backend="gloo")


def on_cached_group(x: Tensor) -> Tensor:
    return joined(uneven_parts(x, _side_group()), x)


def along_last(x: Tensor) -> Tensor:
    parts = equal_parts(x)
    parts[dist.get_rank()] = x
    return torch.cat(parts, dim=-1)


def with_every_promise(x: Tensor) -> Tensor:
    return x if dist.get_world_size() == 1 else pad_and_trim(torch.atleast_1d(x))


def casts_under_autocast(x: Tensor) -> Tensor:
    is_cast = torch.is_autocast_enabled("cpu") and x.dtype == torch.float32
    return pad_and_trim(x.to(torch.get_autocast_dtype("cpu")) if is_cast else x)


_counts: list[Tensor] = []


def keeps_its_counts(x: Tensor) -> Tensor:
    """A buffer that is first made in inference mode cannot be written to outside it."""
    if not _counts:
        _counts.append(torch.zeros(dist.get_world_size(), dtype=torch.int64))
    counts = _counts[0].zero_()
    counts[dist.get_rank()] = len(x)
    dist.all_reduce(counts)
    return joined(trimmed(equal_parts(padded(x, int(counts.max()))), counts.tolist()), x)


def meets_the_world_first(x: Tensor, group: Group = None) -> Tensor | None:
    dist.barrier()
    return pad_and_trim(x, group) if dist.get_rank(group) >= 0 else None


def for_logging(x: Tensor) -> Tensor:
    """Its result has a gradient, of no use to anyone."""
    return torch.cat([part.clone().requires_grad_(x.requires_grad) for part in uneven_parts(x)])


def has_a_limit(x: Tensor) -> Tensor:
    if max(all_rows(x)) > 20_000:
        raise ValueError("too many rows for one message")
    return pad_and_trim(x)
