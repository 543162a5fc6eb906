"""For each of NCCL's rules, calls on three ranks that break it. `subject` makes one rule's.

keeping.py has the nearest calls that do not.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def ones(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.ones(shape, dtype=dtype, device="cuda")


def own() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device())


def swap(*calls: tuple[Any, Tensor, int], group: Any = None) -> None:
    for work in dist.batch_isend_irecv([dist.P2POp(*call, group) for call in calls]):
        work.wait()


def between_two(send: Callable[[], object], receive: Callable[[], object]) -> None:
    (send, receive, lambda: None)[dist.get_rank()]()


def a5(rank: int) -> None:
    layout = torch.channels_last if rank else torch.contiguous_format
    dist.all_reduce(ones(2, 2, 2, 2).contiguous(memory_format=layout))


def a20(rank: int) -> None:
    group = dist.new_group(device_id=own())
    dist.all_reduce(ones(1).cuda((rank + 1) % 3), group=group)


def m5(rank: int) -> None:
    groups = [dist.new_group(), dist.new_group()]
    works = [dist.all_reduce(ones(1), group=g, async_op=True) for g in groups[:: 1 if rank else -1]]
    for work in works:
        work.wait()


def m7(rank: int) -> None:
    dist.all_reduce(ones(1).cuda((1, 0, 2)[rank]))


def m8(rank: int) -> None:
    torch.cuda.set_device(2 - rank)
    dist.barrier(dist.new_group())
    torch.cuda.set_device(rank)


def m10(rank: int) -> None:
    groups = [dist.new_group(), dist.new_group()]
    for group in groups:
        dist.barrier(group)
    works = [dist.all_reduce(ones(1), group=g, async_op=True) for g in groups[:: 1 if rank else -1]]
    for work in works:
        work.wait()


def m12(rank: int) -> None:
    if rank < 2:
        dist.new_group([0, 1])
    if rank > 0:
        dist.barrier(dist.new_group([1, 2]))


def m13(rank: int) -> None:
    dist.init_process_group("nccl", device_id=own())
    if rank < 2:
        dist.new_group([0, 1], use_local_synchronization=True)


def p1(rank: int) -> None:
    for tag in (1, 2):
        between_two(lambda t=tag: dist.send(ones(1), 1, tag=t), lambda: dist.recv(ones(1), 0))


def p5(rank: int, group: Any = None) -> None:
    """Each rank's first call waits for its neighbour's, all round the ring."""
    ahead, behind = (rank + 1) % 3, (rank - 1) % 3
    for work in dist.isend(ones(1), ahead, group), dist.irecv(ones(1), behind, group):
        assert work and work.wait()


def p6(rank: int) -> None:
    dist.init_process_group("nccl", device_id=own())
    p5(rank)


def p8(rank: int) -> None:
    group = dist.new_group()
    if rank < 2:
        swap((dist.isend, ones(1), 1 - rank), (dist.irecv, ones(1), 1 - rank), group=group)


def p9(rank: int, group: Any = None) -> None:
    """The first two calls only connect."""
    dist.barrier(group)
    receive = functools.partial(dist.recv, ones(1), 0, group)
    between_two(lambda: dist.send(ones(1), 1, group), receive)
    between_two(lambda: swap((dist.isend, ones(1), 1), group=group), receive)


def w7(rank: int) -> None:
    group: Any = dist.group.WORLD
    group.monitored_barrier()


BREAKING: dict[str, Callable[[int], object]] = {
    "A1": lambda rank: dist.all_reduce(torch.tensor(1)),
    "A2": lambda rank: dist.broadcast(ones(2, 2).T, 0),
    "A4": lambda rank: dist.reduce_scatter_tensor(ones(1, 2), ones(2, 3).T),
    "A5": a5,
    "A6": lambda rank: between_two(
        lambda: dist.send(ones(2, 2).T, 1), lambda: dist.recv(ones(2, 2), 0)
    ),
    "A7": lambda rank: dist.all_reduce_coalesced([ones(4)[::2]]),
    "A8": lambda rank: dist.broadcast(ones(1, dtype=torch.int16), 0),
    "A9": lambda rank: dist.all_reduce(ones(1).to(torch.float8_e4m3fnuz)),
    "A11": lambda rank: dist.all_reduce(ones(1, dtype=torch.int32), dist.ReduceOp.BOR),
    "A12": lambda rank: dist.all_reduce(ones(1, dtype=torch.bool), dist.ReduceOp.AVG),
    "A14": lambda rank: dist.all_reduce(
        ones(1, dtype=torch.int32), dist._make_nccl_premul_sum(2.0)
    ),
    "A15": lambda rank: dist.all_gather_into_tensor(ones(4), ones(1)),
    "A16": lambda rank: dist.all_gather([ones(1), ones(2), ones(3)], ones(4)),
    "A17": lambda rank: dist.all_gather([ones(1), ones(1), ones(1)], ones(2)),
    "A18": lambda rank: dist.all_to_all_single(ones(3), ones(3), [1, 1, 1], [1, 1, 2]),
    "A19": lambda rank: dist.gather(ones(1), None if rank else [ones(2)] * 3),
    "A20": a20,
    "M1": lambda rank: dist.all_reduce(ones(1 + rank)),
    "M4": lambda rank: dist.all_reduce(ones(1)) if rank else dist.barrier(),
    "M5": m5,
    "M6": lambda rank: dist.all_reduce(ones(1).to("cuda:0")),
    "M7": m7,
    "M8": m8,
    "M10": m10,
    "M12": m12,
    "M13": m13,
    "P1": p1,
    "P2": lambda rank: between_two(lambda: dist.send(ones(1), 1), lambda: dist.recv(ones(1))),
    "P3": lambda rank: between_two(lambda: dist.send(ones(1), 1), lambda: dist.recv(ones(2), 0)),
    "P4": lambda rank: between_two(lambda: dist.send(ones(1), 1), lambda: dist.send(ones(1), 0)),
    "P5": p5,
    "P6": p6,
    "P8": p8,
    "P9": p9,
    "P10": lambda rank: dist.isend(ones(1), rank).wait(),
    "W7": w7,
}


def first_send_of_two(rank: int) -> None:
    group = dist.new_group()
    between_two(lambda: dist.send(ones(1), 1, group), lambda: dist.recv(ones(1), 0, group))


def channels_last(*shape: int) -> Tensor:
    return ones(*shape).contiguous(memory_format=torch.channels_last)


# Where the new engine differs. The old one passes these, or breaks another rule.
BREAKING_NCCL2: dict[str, Callable[[int], object]] = {
    "A2": lambda rank: between_two(
        lambda: dist.send(ones(2, 2).T, 1), lambda: dist.recv(ones(2, 2).T, 0)
    ),
    "A5": lambda rank: dist.all_gather(
        [ones(2, 2, 2, 2) for _ in range(3)], channels_last(2, 2, 2, 2)
    ),
    "A6": lambda rank: between_two(
        lambda: dist.send(channels_last(2, 2, 2, 2), 1), lambda: dist.recv(ones(2, 2, 2, 2), 0)
    ),
    "A16": BREAKING["A17"],
    "A20": m7,
    "M5": first_send_of_two,
    "M6": lambda rank: dist.all_reduce(ones(1).to("cuda:0"), group=dist.new_group()),
    "P5": lambda rank: p5(rank, dist.new_group(backend="nccl-lazy")),
    "P6": p5,
    "P9": lambda rank: p9(rank, dist.new_group(backend="nccl-lazy")),
}


def subject(x: Tensor, rule: str, engine: str) -> Tensor:
    {**BREAKING, **(BREAKING_NCCL2 if engine == "new" else {})}[rule](dist.get_rank())
    total = x.detach().clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total)
    return total
