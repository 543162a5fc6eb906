"""For each of NCCL's rules, sound calls on three ranks that are near those of breaking.py.

`subject` makes them all, one after another.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from breaking import between_two, channels_last, ones, own, swap
from torch import Tensor

Calls = dict[str, Callable[[int], object]]


def send_one(make: Callable[[], Tensor], group: Any = None, tag: int = 0) -> None:
    between_two(lambda: dist.send(make(), 1, group, tag), lambda: dist.recv(make(), 0, group, tag))


def ring(rank: int, group: Any = None) -> None:
    swap((dist.isend, ones(1), (rank + 1) % 3), (dist.irecv, ones(1), (rank - 1) % 3), group=group)


def in_one_order(rank: int) -> None:
    groups = [dist.new_group(), dist.new_group()]
    for work in [dist.all_reduce(ones(1), group=group, async_op=True) for group in groups * 2]:
        work.wait()


def all_move(rank: int) -> None:
    dist.all_reduce(ones(1).cuda((rank + 1) % 3), group=dist.new_group())


def all_make_both(rank: int) -> None:
    _, second = dist.new_group([0, 1]), dist.new_group([1, 2])
    if rank > 0:
        dist.barrier(second, device_ids=[own().index])


def all_split(rank: int) -> None:
    dist.init_process_group("nccl", device_id=own())
    all_make_both(rank)
    dist.init_process_group("nccl")


def in_turn(rank: int) -> None:
    send_one(lambda: ones(1))
    between_two(lambda: dist.recv(ones(1), 1), lambda: dist.send(ones(1), 0))


def later_batch_of_two(rank: int) -> None:
    group = dist.new_group()
    ring(rank, group)
    if rank < 2:
        swap((dist.isend, ones(1), 1 - rank), (dist.irecv, ones(1), 1 - rank), group=group)


def passes_a_collective(rank: int, group: Any = None) -> None:
    """A receive that is open while its group reduces."""
    dist.all_reduce(ones(1), group=group)
    send_one(lambda: ones(1), group)
    work = dist.irecv(ones(1), 1, group) if rank == 0 else None
    dist.all_reduce(ones(1), group=group)
    between_two(lambda: work and work.wait(), lambda: dist.send(ones(1), 0, group))


BOTH: Calls = {
    "A1": lambda rank: dist.all_reduce(torch.tensor(1).cuda()),
    "A2": lambda rank: dist.broadcast(channels_last(2, 2, 2, 2), 0),
    "A5": lambda rank: dist.all_reduce(channels_last(2, 2, 2, 2)),
    "A6": lambda rank: send_one(lambda: channels_last(2, 2, 2, 2)),
    "A8": lambda rank: dist.broadcast(ones(1, dtype=torch.int8), 0),
    "A9": lambda rank: dist.broadcast(ones(1).to(torch.float8_e4m3fnuz), 0),
    "A11": lambda rank: dist.all_reduce(ones(1, dtype=torch.int32), dist.ReduceOp.MAX),
    "A12": lambda rank: dist.all_reduce(ones(1, dtype=torch.bool)),
    "A14": lambda rank: dist.all_reduce(ones(1), dist._make_nccl_premul_sum(2.0)),
    "A15": lambda rank: dist.all_gather_into_tensor(ones(3, 1), ones(1)),
    "A16": lambda rank: dist.all_gather([ones(1), ones(2), ones(3)], ones(1 + rank)),
    "A18": lambda rank: dist.all_to_all_single(ones(3), ones(3), [1, 1, 1], [1, 1, 1]),
    "A19": lambda rank: dist.gather(ones(1), None if rank else [ones(1) for _ in range(3)]),
    "A20": lambda rank: dist.all_reduce(ones(1), group=dist.new_group(device_id=own())),
    "M1": lambda rank: dist.all_reduce(ones(2, 1) if rank else ones(2)),
    "M4": lambda rank: (dist.all_reduce(ones(1)), dist.barrier()),
    "M5": in_one_order,
    "M6": lambda rank: dist.all_reduce(ones(1).to(own())),
    "M10": in_one_order,
    "M12": all_make_both,
    "M13": all_split,
    "P1": lambda rank: send_one(lambda: ones(1), tag=1),
    "P2": lambda rank: send_one(lambda: ones(1)),
    "P3": lambda rank: between_two(lambda: dist.send(ones(2, 1), 1), lambda: dist.recv(ones(2), 0)),
    "P4": in_turn,
    "P5": ring,
    "P8": later_batch_of_two,
    "P10": lambda rank: swap((dist.isend, ones(1), rank), (dist.irecv, ones(1), rank)),
    "W7": lambda rank: dist.monitored_barrier(dist.new_group(backend="gloo")),
}

KEEPING: dict[str, Calls] = {
    "old": {
        **BOTH,
        "A2": lambda rank: send_one(lambda: ones(2, 2).T),
        "A4": lambda rank: dist.reduce_scatter_tensor(ones(1, 2), ones(2, 3).T.contiguous()),
        "A5": lambda rank: dist.all_gather(
            [ones(2, 2, 2, 2) for _ in range(3)], channels_last(2, 2, 2, 2)
        ),
        "A7": lambda rank: dist.all_reduce_coalesced([ones(2, 2).T, ones(1)]),
        "A17": lambda rank: dist.all_gather([ones(2), ones(2), ones(2)], ones(2)),
        "M5": lambda rank: send_one(lambda: ones(1), dist.new_group()),
        "M7": all_move,
        "M8": lambda rank: dist.barrier(dist.new_group()),
        "P6": passes_a_collective,
        "P9": lambda rank: between_two(
            lambda: swap((dist.isend, ones(1), 1)), lambda: swap((dist.irecv, ones(1), 0))
        ),
    },
    "new": {
        **BOTH,
        "A20": lambda rank: dist.all_gather([ones(1).cuda(gpu) for gpu in range(3)], ones(1)),
        "P6": lambda rank: passes_a_collective(rank, dist.new_group(backend="nccl-lazy")),
        "P9": lambda rank: between_two(
            lambda: swap((dist.isend, ones(1), 1)), lambda: dist.recv(ones(1), 0)
        ),
    },
}


def subject(x: Tensor, rules: list[str], engine: str) -> Tensor:
    for rule in rules:
        KEEPING[engine][rule](dist.get_rank())
    total = x.detach().clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total)
    return total
