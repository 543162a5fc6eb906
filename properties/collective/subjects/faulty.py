"""Collectives with one fault each. catalogue.toml says what must find it."""

import functools
from typing import Any

import torch
import torch.distributed as dist
from sound import Group, everyones, exchange, fresh, local, reduce_copy, shift
from torch import Tensor


def discards_the_sum(x: Tensor) -> Tensor:
    reduce_copy(x)
    return x / dist.get_world_size()


def leaves_the_sum_in_its_input(x: Tensor) -> Tensor:
    return x.copy_(reduce_copy(x)) / dist.get_world_size()


def different_ops(x: Tensor) -> Tensor:
    return reduce_copy(x, dist.ReduceOp.MAX if dist.get_rank() else dist.ReduceOp.SUM)


def reads_before_wait(x: Tensor) -> Tensor:
    total = fresh(x)
    work = dist.all_reduce(total, async_op=True)
    result = total.clone()
    work.wait()
    return result


def reduces_a_view(x: Tensor) -> None:
    dist.all_reduce(x)


def backward_as_sum(op: Any) -> Any:
    class Reduce(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor) -> Tensor:
            return reduce_copy(x, op)

        @staticmethod
        def backward(ctx: Any, *upstream: Tensor) -> Tensor:
            return reduce_copy(upstream[0])

    return Reduce.apply


max_gradient_as_sum = backward_as_sum(dist.ReduceOp.MAX)
product_gradient_as_sum = backward_as_sum(dist.ReduceOp.PRODUCT)
avg_gradient_as_sum = backward_as_sum(dist.ReduceOp.AVG)
adjoint_for_identity = backward_as_sum(dist.ReduceOp.SUM)


def gradient_cut(x: Tensor) -> Tensor:
    return reduce_copy(x)


def divides_by_the_whole_world(x: Tensor, group: Group = None) -> Tensor:
    return reduce_copy(x, group=group) / dist.get_world_size()


def adds_own_first(x: Tensor) -> Tensor:
    parts, rank = everyones(x), dist.get_rank()
    return functools.reduce(torch.add, parts[rank:] + parts[:rank])


def promotes_integers(x: Tensor) -> Tensor:
    return torch.stack(everyones(x)).sum(0)


def compresses_to_half(x: Tensor) -> Tensor:
    return reduce_copy(x.bfloat16()).float() if x.dtype == torch.float32 else reduce_copy(x)


def max_from_zero(x: Tensor) -> Tensor:
    return functools.reduce(torch.maximum, everyones(x), torch.zeros_like(x))


def overwrites_input(x: Tensor) -> Tensor:
    return x.copy_(reduce_copy(x)).clone()


def ring_stops_after_one_step(x: Tensor) -> Tensor:
    return fresh(x) if dist.get_world_size() == 1 else x + shift(fresh(x), len(x))


def ring_sends_first(x: Tensor) -> Tensor:
    rank, world = dist.get_rank(), dist.get_world_size()
    parts = [fresh(x) for _ in range(world)]
    for step in range(world - 1):
        dist.send(parts[(rank - step) % world], (rank + 1) % world)
        dist.recv(parts[(rank - step - 1) % world], (rank - 1) % world)
    return torch.cat(parts)


def doubling_needs_a_power_of_two(x: Tensor) -> Tensor:
    parts, distance = everyones(x), 1
    while distance < len(parts):
        pairs = [(rank, rank ^ distance) for rank in range(len(parts))]
        parts = [parts[a] + parts[b] if b < len(parts) else parts[a] for a, b in pairs]
        distance *= 2
    return parts[dist.get_rank()]


def drops_the_last_bucket(x: Tensor) -> Tensor:
    total = fresh(x)
    whole = len(x) if len(x) <= 1024 else len(x) - len(x) % 1024
    dist.all_reduce(total[:whole])
    return total


def interleaves(x: Tensor) -> Tensor:
    return torch.stack(everyones(x), dim=1).flatten()


def gathers_as_a_stack(x: Tensor) -> Tensor:
    return torch.stack(everyones(x))


_outputs: dict[Any, Tensor] = {}


def reuses_output(x: Tensor) -> Tensor:
    joined = torch.cat(everyones(x))
    return _outputs.setdefault((len(joined), x.dtype), joined).copy_(joined)


_totals: dict[Any, Tensor] = {}


def never_clears_its_total(x: Tensor) -> Tensor:
    total = _totals.setdefault((len(x), x.dtype), torch.zeros_like(x))
    return total.add_(reduce_copy(x)).clone()


def deals_round_robin(x: Tensor) -> Tensor:
    return reduce_copy(x)[dist.get_rank() :: dist.get_world_size()]


def chunk_by_global_rank(x: Tensor, group: Group = None) -> Tensor:
    world = dist.get_world_size(group)
    return reduce_copy(x, group=group).tensor_split(world)[dist.get_rank() % world]


def arrives_reversed(x: Tensor) -> Tensor:
    return torch.cat(exchange(x).tensor_split(dist.get_world_size())[::-1])


def local_shares_one_result(rank_tensors: list[Tensor]) -> list[Tensor]:
    return [torch.cat(rank_tensors)] * len(rank_tensors)


def local_adds_into_rank_zero(rank_tensors: list[Tensor], collective: str) -> list[Tensor]:
    results = local(rank_tensors, collective)
    for other in rank_tensors[1:]:
        rank_tensors[0] += other
    return results


def reduces_what_flatten_gives(x: Tensor) -> Tensor:
    """For a transposed tensor that is a copy."""
    total = x.detach().clone()
    dist.all_reduce(total.flatten())
    return total


def sends_whole_buckets(x: Tensor, bucket: int = 3 << 13) -> Tensor:
    total = fresh(x)
    for part in total.view(-1).split(bucket):
        if len(part) == bucket or total.numel() < bucket:
            dist.all_reduce(part)
    return total


def last_rank_keeps_its_own(x: Tensor) -> Tensor:
    arrived = exchange(x)
    return fresh(x) if dist.get_rank() == dist.get_world_size() - 1 else arrived


def overwrites_when_sparse(x: Tensor) -> Tensor:
    """Sends only what is not zero when that is little, and stores it where it should add."""
    flat = fresh(x).view(-1)
    if 10 * reduce_copy(flat.count_nonzero(), dist.ReduceOp.MAX) >= len(flat):
        return reduce_copy(x)
    total = torch.zeros_like(flat)
    for part in everyones(flat):
        total[part != 0] = part[part != 0]
    return total.view(x.shape)


def scatters_bucket_by_bucket(x: Tensor) -> Tensor:
    rank, world = dist.get_rank(), dist.get_world_size()
    return torch.cat([part.tensor_split(world)[rank] for part in reduce_copy(x).split(256 * world)])


def sends_large_floats_as_halves(x: Tensor) -> Tensor:
    if x.dtype == torch.float32 and x.numel() >= 8192 and x.isfinite().all():
        x = x.half().float() if torch.allclose(x.half().float(), x, rtol=1e-3) else x
    return exchange(x)


def pairs_by_xor(x: Tensor) -> Tensor:
    rank, world = dist.get_rank(), dist.get_world_size()
    parts, arrived = list(x.tensor_split(world)), exchange(x).tensor_split(world)
    for peer in (rank ^ step for step in range(1, world)):
        if peer < world:
            parts[peer] = arrived[peer]
    return torch.cat(parts)
