"""Calls that NCCL takes, and Gloo by itself does not."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def on_gpu(*values: Any) -> Tensor:
    return torch.tensor(values, device="cuda")


def other_shapes(rank: int, world: int) -> Any:
    stack, slots = (
        torch.empty(world, device="cuda"),
        [on_gpu(*[0] * r) for r in range(1, world + 1)],
    )
    dist.all_gather_into_tensor(stack, on_gpu(float(rank))[0])
    dist.all_gather(slots, on_gpu(*[rank] * (rank + 1)))
    assert stack.tolist() == list(range(world))
    assert [slot.tolist() for slot in slots] == [[r] * (r + 1) for r in range(world)]
    arrived = [on_gpu(*[0] * (rank + 1)) for _ in range(world)]
    dist.all_to_all(arrived, slots)
    return arrived


def other_reductions(rank: int, world: int) -> Any:
    flags, counts, scaled = on_gpu(True), on_gpu(2 * rank + 1, rank == 0), on_gpu(1.0)
    dist.all_reduce(flags)
    dist.all_reduce(counts, dist.ReduceOp.AVG)
    dist.all_reduce(scaled, dist._make_nccl_premul_sum(0.5))
    assert (flags.view(torch.uint8).item(), counts.tolist()) == (1, [world, 0])
    assert scaled.item() == world / 2
    if rank == 0:
        dist.all_reduce(torch.empty(0, device="cuda"))


def one_stream(rank: int, world: int) -> Any:
    first, slots = on_gpu(1), [on_gpu(0) for _ in range(world)]
    dist.all_reduce(first, async_op=True)
    dist.all_gather(slots, first, async_op=True)
    torch.cuda.synchronize()
    assert [slot.item() for slot in slots] == [world] * world


def one_batch(rank: int, world: int) -> Any:
    slots = [on_gpu(-1) for _ in range(world)]
    sends = [dist.P2POp(dist.isend, on_gpu(rank), peer) for peer in range(world)]
    receives = [dist.P2POp(dist.irecv, slots[peer], peer) for peer in range(world)]
    (work,) = dist.batch_isend_irecv(sends + receives)
    assert work.wait() and work.wait()
    return slots


def gloo_beside_it(rank: int, world: int) -> Any:
    group, count = dist.new_group(backend="gloo"), torch.tensor(1)
    dist.all_reduce(count, group=group)
    dist.monitored_barrier(group)
    return dist.get_backend(), dist.get_backend(group), count


PROGRAMS = other_shapes, other_reductions, one_stream, one_batch, gloo_beside_it
