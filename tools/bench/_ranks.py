"""The parts of the collectives benchmark that run from Python, on forked ranks."""

import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import cast

import rankcheck.shm
import torch
import torch.distributed as dist

# Peer, call, bytes a rank, and microseconds.
Timing = tuple[str, str, int, float]
Groups = dict[str, dist.ProcessGroup]
Part = Callable[[Groups, Sequence[int], float], Iterator[Timing]]

_COLUMNS = 16


def _median_microseconds(call: Callable[[], object], seconds: float) -> float:
    """As in timing.h: over batches of about a millisecond, of the slowest rank's time a call."""

    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        slowest = torch.tensor(time.perf_counter() - start)
        dist.all_reduce(slowest, dist.ReduceOp.MAX)
        return slowest.item()

    calls = 1
    batch(calls)
    while batch(calls) < 1e-3:
        calls *= 2
    times: list[float] = []
    while sum(times) < seconds or len(times) < 5:
        times.append(batch(calls))
    return statistics.median(times) / calls * 1e6


def _input(rank: int, length: int) -> torch.Tensor:
    return (torch.arange(length, dtype=torch.int32) % 1021 + 7 * rank).float()


def _require_equal(got: torch.Tensor | None, due: torch.Tensor, what: str) -> None:
    if got is None or not torch.equal(got, due):
        raise RuntimeError(f"{what} gave a wrong result")


def collectives(groups: Groups, sizes: Sequence[int], seconds: float) -> Iterator[Timing]:
    rank, world = dist.get_rank(), dist.get_world_size()
    # Renamed in torch 2.14, where the old names warn.
    all_gather = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)
    reduce_scatter = getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)
    for size in sizes:
        inputs = _input(0, size // 4 // world * world) + 7 * torch.arange(world)[:, None]
        mine, total = inputs[rank], inputs.sum(0)
        calls: list[tuple[str, Callable[..., object], torch.Tensor]] = [
            ("all_gather", all_gather, inputs.flatten()),
            ("all_reduce", dist.all_reduce, total),
            ("reduce_scatter", reduce_scatter, total.chunk(world)[rank]),
            ("all_to_all", dist.all_to_all_single, inputs.chunk(world, 1)[rank].flatten()),
        ]
        for name, function, due in calls:
            output = torch.zeros_like(due)
            in_place = function is dist.all_reduce
            for peer, group in groups.items():
                call = partial(function, *([output] if in_place else [output, mine]), group=group)
                microseconds = _median_microseconds(call, seconds)
                output[:] = mine if in_place else -1
                call()
                _require_equal(output, due, f"{name} on {peer}")
                yield peer, name, size, microseconds


def pad_and_trim(tensor: torch.Tensor, group: dist.ProcessGroup) -> torch.Tensor:
    """The usual way to gather uneven rows with a gradient."""
    counts = [torch.zeros(1, dtype=torch.int64) for _ in range(group.size())]
    dist.all_gather(counts, torch.tensor([len(tensor)]), group)
    rows = [int(count) for count in counts]
    padded = tensor.detach()
    if len(tensor) < max(rows):
        padded = torch.cat([padded, tensor.new_zeros(max(rows) - len(tensor), *tensor.shape[1:])])
    slots = [torch.empty_like(padded) for _ in rows]
    dist.all_gather(slots, padded, group)
    slots[group.rank()] = tensor
    return torch.cat([slot[:count] for slot, count in zip(slots, rows, strict=True)])


def gathers(groups: Groups, sizes: Sequence[int], seconds: float) -> Iterator[Timing]:
    """Forward and backward. Rank 1 has a sixteenth fewer rows, so there is little to pad."""
    for size in sizes:
        most = size // 4 // _COLUMNS
        rows = [most, most - most // 16]
        whole = _input(0, sum(rows) * _COLUMNS).view(-1, _COLUMNS)
        upstream = whole + dist.get_rank()
        mine = whole.split(rows)[dist.get_rank()].clone().requires_grad_()
        for peer, gather in {
            "padded": partial(pad_and_trim, mine, groups["gloo"]),
            "gloo": partial(rankcheck.all_gather_with_grad, mine, groups["gloo"]),
            "shm": partial(rankcheck.all_gather_with_grad, mine, groups["shm"]),
        }.items():
            step = partial(_step, gather, mine, upstream)
            microseconds = _median_microseconds(step, seconds)
            _require_equal(step(), whole, f"the gather ({peer})")
            _require_equal(mine.grad, upstream.split(rows)[dist.get_rank()], f"backward ({peer})")
            yield peer, "gather", size, microseconds


def _step(
    gather: Callable[[], torch.Tensor], leaf: torch.Tensor, upstream: torch.Tensor
) -> torch.Tensor:
    leaf.grad = None
    result = gather()
    result.backward(upstream)
    return result


def run(part: Part, world: int, sizes: Sequence[int], seconds: float) -> list[Timing]:
    """Runs `part` on `world` processes that have a group of each backend."""
    fork = multiprocessing.get_context("fork")
    results = fork.SimpleQueue()

    def main(rank: int, store: Path) -> None:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        torch.set_num_threads(1)
        timeout = timedelta(minutes=2)
        dist.init_process_group("shm", store.as_uri(), timeout, world, rank)
        groups = {name: dist.new_group(backend=name, timeout=timeout) for name in ("shm", "gloo")}
        timings = list(part(cast(Groups, groups), sizes, seconds))
        dist.barrier()
        if rank == 0:
            results.put(timings)

    with tempfile.TemporaryDirectory() as folder:
        ranks = [fork.Process(target=main, args=(r, Path(folder, "store"))) for r in range(world)]
        for process in ranks:
            process.start()
        try:
            # A rank that fails takes the others with it, through the shm group or its time-out.
            for process in ranks:
                process.join()
                if process.exitcode != 0:
                    raise RuntimeError("a rank failed; the cause is above")
        finally:
            for process in ranks:
                process.kill()
                process.join()
    timings: list[Timing] = results.get()
    return timings
